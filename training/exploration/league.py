"""Past opponents, which keep self-play from cycling and give a team's worst case."""

from collections.abc import Mapping, Sequence

import numpy as np

from hyprl_envs import Task

from ..collection.evaluation import EVALUATION_BATCH_SIZE
from ..collection.loop import RolloutHook, RolloutLoop, SelectedActions
from ..control.learner import State
from ..control.selection import BestPolicySelector, Candidate
from ..data.seeding import RandomStream, create_rng
from ..objectives.criteria import SelectionCriterion
from ..policies.joint_policy import JointPolicy
from ..policies.policy import Policy
from ..policies.runner import PolicyRunner
from ..policies.serialization import ModuleLoader, deserialize_policy, serialize_policy
from ..recipe import PPORecipe


def get_opponent_policies(joint_policy: JointPolicy, task: Task) -> dict[str, Policy]:
    return {
        name: policy
        for name, policy in joint_policy.policies.items()
        if task.roles.policies[name][0] in task.roles.opponents
    }


class League(BestPolicySelector):
    """Evaluates and stores each candidate with the opponents that it does worst against."""

    recipe: PPORecipe

    def __init__(self, task: Task, recipe: PPORecipe, criterion: SelectionCriterion) -> None:
        super().__init__(task, recipe, criterion)
        self.past_policies: list[JointPolicy] = []  # only their opponents are used

    def sample_opponents(self, rng: np.random.Generator) -> dict[str, Policy]:
        if not self.past_policies:
            return {}
        joint_policy = self.past_policies[rng.integers(len(self.past_policies))]
        return get_opponent_policies(joint_policy, self.task)

    def evaluate_candidates(
        self,
        policies: Sequence[JointPolicy],
        env_steps: int,
        evaluation_budget: float,
        remaining_env_steps: float,
    ) -> int:
        if policies:
            self._add_past_policy(policies[0], env_steps)
        candidates = [*policies, self.best.policy] if self.best else list(policies)
        # At most half of the remaining steps, so that the comparison has the rest.
        pairing_count = len(candidates) * (len(self.past_policies) + 1)
        affordable_size = remaining_env_steps / (2 * self.task.horizon * pairing_count)
        used_steps = 0
        if batch_size := int(min(EVALUATION_BATCH_SIZE // 2, affordable_size)):
            for index, candidate in enumerate(candidates):
                candidates[index], steps = self._find_worst_pairing(
                    candidate, batch_size, env_steps
                )
                used_steps += steps
        if self.best and candidates[-1] is not self.best.policy:
            self.best = Candidate(candidates[-1])
        used_steps += super().evaluate_candidates(
            candidates[: len(policies)],
            env_steps + used_steps,
            evaluation_budget,
            remaining_env_steps - used_steps,
        )
        if self.reference_score and self.best_score:  # stronger opponents lower every score
            self.reference_score = min(self.reference_score, self.best_score)
        return used_steps

    def get_state(self) -> State:
        past_policies = [list(serialize_policy(policy)) for policy in self.past_policies]
        return super().get_state() | {"past_policies": past_policies}

    def set_state(self, state: State, load_module: ModuleLoader | None) -> None:
        super().set_state(state, load_module)
        self.past_policies = [
            deserialize_policy(description, tensors, load_module)
            for description, tensors in state.get("past_policies", [])[-self.recipe.league_size :]
        ]

    def _add_past_policy(self, policy: JointPolicy, env_steps: int) -> None:
        """A full league drops a random member, so that it keeps both old and new ones."""
        if len(self.past_policies) == self.recipe.league_size:
            rng = create_rng(self.recipe.seed, RandomStream.SELECTION, env_steps)
            del self.past_policies[rng.integers(self.recipe.league_size)]
        self.past_policies.append(policy)

    def _find_worst_pairing(
        self, policy: JointPolicy, batch_size: int, rng_key: int
    ) -> tuple[JointPolicy, int]:
        """Return `policy` with its worst opponents, and the env steps used."""
        past_opponents = [get_opponent_policies(past, self.task) for past in self.past_policies]
        pairings = [policy, *map(policy.with_policies, past_opponents)]
        results = [self.evaluate_batch(pairing, batch_size, rng_key) for pairing in pairings]
        scores = list(map(self.compute_score, results))
        return pairings[scores.index(min(scores))], sum(result.env_steps for result in results)


class PastOpponentHook(RolloutHook):
    """In every other sub-env, past opponents act in place of the current ones."""

    def __init__(self, loop: RolloutLoop) -> None:
        super().__init__(loop)
        self._runner = PolicyRunner(loop.runner.policy, loop.task, len(loop.envs), loop.policy_rng)

    def start_rollout(self, options: Mapping[str, Policy]) -> None:
        self._opponent_names = list(options)
        self._runner.policy = self.loop.runner.policy.with_policies(options)

    def override_actions(self, actions: SelectedActions) -> SelectedActions:
        agents, flat_actions = self.loop.task.agents, actions.policy_action
        is_on_policy = np.ones((len(flat_actions), len(agents)), bool)
        if self._opponent_names:
            past_actions = self._runner.sample_actions(self.loop.envs.observation)
            for name in self._opponent_names:
                indices = self._runner.indices[name]
                flat_actions[::2, indices.action_slice] = past_actions[::2, indices.action_slice]
                is_on_policy[::2, list(map(agents.index, indices.agents))] = False
        return SelectedActions(flat_actions, flat_actions, is_on_policy)
