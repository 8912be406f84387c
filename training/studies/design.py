"""The studies: each trains every method on every case, with one budget for a case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

QUICK_BUDGET_DIVISOR = 3
# Every setting is given, so that the baseline does not change with the defaults.
PLAIN_PPO = {
    # Tuned on the baselines' own rewards, which learn far less under the default settings.
    "gamma": 0.9,
    "lr": 6e-3,
    "num_epochs": 4,
    "lambda_": 0.9,
    "clip_param": 0.2,
    "entropy_coeff": 0.02,
    "vf_loss_coeff": 0.5,
    "num_envs_per_env_runner": 128,
    "train_batch_size_per_learner": 4096,
    "minibatch_size": 512,
    "fcnet_hiddens": [64, 64],
    "fcnet_activation": "tanh",
    # No exploration or shaping beyond plain PPO.
    "replay": False,
    "caution": 0,
    "extra_epochs": 0,
    "forgiveness": 0,
    "trembling": 0,
}


@dataclass(frozen=True)
class Method:
    name: str
    algo: str
    options: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str
    options: Mapping[str, Any]
    env_steps: int


@dataclass(frozen=True)
class Study:
    world: str
    cases: list[Case]
    methods: list[Method]
    paper_episodes: tuple[int, ...]
    measures: tuple[str, ...]
    random_action_probability: float = 0.0  # under which the paper's measures are taken

    def to_quick_study(self) -> "Study":
        first = self.cases[0]
        return replace(
            self, cases=[replace(first, env_steps=first.env_steps // QUICK_BUDGET_DIVISOR)]
        )

    def filter_methods(self, patterns: Sequence[str]) -> "Study":
        """Keep the methods whose names contain any of `patterns`, or all if there is none."""
        methods = [
            method
            for method in self.methods
            if any(pattern.lower() in method.name.lower() for pattern in patterns or [""])
        ]
        return replace(self, methods=methods)


def _create_reward_methods(algo: str, *env_rewards: str) -> list[Method]:
    """Return one plain learner for each reward, so that only the reward differs."""
    settings = PLAIN_PPO if algo == "ppo" else {}
    return [
        Method(f"{algo.upper()} + {reward}", algo, {"reward": reward}, settings)
        for reward in (*env_rewards, "robustness", "progress")
    ]


DEFAULT_METHOD = Method("hyprl default", "ppo")

STUDIES = {
    study.world: study
    for study in (
        Study(
            "wildfire",
            # Enough for the paper's 5,000 episodes of 10 x size steps.
            [Case(f"size {size}", {"size": size}, 52_000 * size) for size in (3, 5, 8, 10)],
            [*_create_reward_methods("ppo", "r1", "r2"), DEFAULT_METHOD],
            (5000,),
            ("distance", "steps_to_put_out", "steps_to_rescue"),
        ),
        Study(
            "navigation",
            [
                Case(f"{name}, {agents} agents", {"map": name, "agents": agents}, 150_000)
                for agents in (2, 3)
                for name in ("isr", "pentagon", "suny", "mit")
            ],
            [
                Method("CQ", "cq"),
                Method("CQ + shield", "cq", {"shield": True}),
                Method("CQ + robustness", "cq", {"reward": "robustness"}),
                *_create_reward_methods("dqn", "hand"),
                DEFAULT_METHOD,
            ],
            (1000,),
            ("steps_to_goals", "collisions"),
            random_action_probability=0.05,
        ),
        Study(
            "treasure",
            [Case("ten treasures", {}, 200_000)],
            [
                *_create_reward_methods("ppo", "hand"),
                *_create_reward_methods("dqn", "hand"),
                DEFAULT_METHOD,
            ],
            (500, 1000),
            ("treasure", "treasure_per_step"),
        ),
        Study(
            "pcp",
            [Case(f"{name} dominoes", {"dominoes": name}, 100_000) for name in ("five", "six")],
            [*_create_reward_methods("dqn", "hand"), DEFAULT_METHOD],
            (1000,),
            ("matches",),
        ),
        Study(
            "fairness",
            [Case("quota 45", {}, 400_000)],
            [*_create_reward_methods("ppo", "hand"), DEFAULT_METHOD],
            (),
            ("energy_a1", "energy_a2", "largest_gap"),
        ),
    )
}
