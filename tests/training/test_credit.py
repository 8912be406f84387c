"""Per-agent credit in a large team, and the offset features that its agents observe."""

import numpy as np
import pytest

from hyprl_envs import Task, make_world, parallel_env
from hyprl_training.collection.loop import RolloutHook, RolloutLoop, SelectedActions
from hyprl_training.data.rollout import stack_steps
from hyprl_training.objectives.credit import CreditHook, PerAgentObjective
from hyprl_training.objectives.objective import TrainingProgress
from hyprl_training.recipe import PPORecipe

from ..envs.rollouts import DOWN, LEFT, RIGHT, STAY, run_plan
from .trainers import create_trainer

OPEN_GRID = {
    "map": ["." * 9] * 3,
    "starts": [[0, 0], [0, 2], [0, 8], [2, 8]],
    "goals": [[0, 4], [2, 2], [1, 8], [2, 5]],
}


class FixedActionHook(RolloutHook):
    def start_rollout(self, options):
        self.flat_actions = np.float32([options])

    def override_actions(self, actions):
        return SelectedActions(self.flat_actions, self.flat_actions, actions.is_on_policy)


def collect_transitions(*joint_actions, spec=None):
    trainer = create_trainer("navigation", OPEN_GRID | {"spec": spec})
    rng = np.random.default_rng(0)
    task = trainer.task.with_machine_options(
        skip_violations=True, credit=True, goal_robustness=True
    )
    loop = RolloutLoop(task, trainer.policy, 1, rng, rng)
    action_hook, transitions = FixedActionHook(loop), []
    for joint_action in joint_actions:
        action_hook.start_rollout(joint_action)
        transitions.append(loop.step([action_hook, CreditHook(loop)]))
    return stack_steps(transitions)


def compute_targets(transitions, forgiveness=0):
    recipe = PPORecipe(objective="per_agent", forgiveness=forgiveness)
    objective = PerAgentObjective(Task(make_world("navigation", **OPEN_GRID)), recipe)
    return objective.compute_targets(transitions, TrainingProgress(None, is_deterministic=False))


def test_credit_goes_to_the_agents_that_a_clause_names():
    credit = collect_transitions((RIGHT, LEFT, DOWN, STAY), (RIGHT, DOWN, STAY, LEFT)).credit
    assert credit.robustness_delta[:, 0].tolist() == [[1, -1, 1, 0], [1, 1, 0, 1]]
    assert credit.best_robustness_delta[:, 0].tolist() == [[1, 0, 1, 0], [1, 0, 0, 1]]
    assert credit.goal_fraction[:, 0].tolist() == [[0, 0, 1, 0]] * 2
    assert credit.is_violator[:, 0].tolist() == [[1, 1, 0, 0], [0, 0, 0, 0]]


def test_of_the_agents_that_could_reach_a_goal_the_nearest_gets_the_credit():
    any_near = " | ".join(f"dist(pos[a{number}], (2, 1)) < 1" for number in range(1, 5))
    spec = f"forall a1. forall a2. forall a3. forall a4. F({any_near})"
    credit = collect_transitions((DOWN, RIGHT, LEFT, LEFT), spec=spec).credit
    assert credit.robustness_delta[0, 0].tolist() == [1, 0, 0, 0]


def test_a_violation_discounts_only_the_violators():
    transitions = collect_transitions((RIGHT, LEFT, DOWN, STAY))
    discounts = compute_targets(transitions, forgiveness=0.25).discounts[0, 0]
    assert discounts / discounts[3] == pytest.approx([0.25, 0.25, 1, 1])


def test_an_agent_shares_only_its_neighbors_penalties():
    def compute_rewards(action):
        transitions = collect_transitions((RIGHT, DOWN, DOWN, LEFT), (STAY, action, STAY, LEFT))
        return compute_targets(transitions).rewards[1, 0]

    assert (compute_rewards(LEFT) < compute_rewards(STAY)).tolist() == [True, True, False, False]


def test_a_neighbor_that_reaches_its_goal_adds_no_reward():
    transitions = collect_transitions((STAY, DOWN, STAY, LEFT), (STAY, DOWN, DOWN, STAY))
    credit = transitions.credit
    distant_positions = credit.position + 100 * np.arange(4)[:, None]
    isolated = transitions._replace(credit=credit._replace(position=distant_positions))
    assert credit.goal_fraction[1, 0].tolist() == [0, 1, 1, 0]
    assert (compute_targets(transitions).rewards <= compute_targets(isolated).rewards).all()


def get_offsets(agent, joint_action, **options):
    env = parallel_env("navigation", **OPEN_GRID, **options)
    sizes = env.task.layout.views[agent].sizes
    observations, *_ = run_plan(env, [dict(zip(env.possible_agents, joint_action, strict=True))])[
        -1
    ]
    return observations[agent][sum(sizes.values()) - sizes["offsets"] :]


@pytest.mark.parametrize(
    ("sharing", "is_visible"), [("skolem", False), ("none", False), ("full", True)]
)
def test_offsets_reveal_nothing_of_an_unobserved_trace(sharing, is_visible):
    still = get_offsets("a1", (STAY, STAY, STAY, STAY), sharing=sharing)
    moved = get_offsets("a1", (STAY, LEFT, STAY, STAY), sharing=sharing)
    assert still.size
    assert (still != moved).any() == is_visible


def test_memory_false_omits_the_offsets():
    assert not get_offsets("a4", (STAY,) * 4, memory=False).size
