"""Every choice that shapes a training run, and the defaults for a task.

`select_default_recipe` is the only code that inspects a task to choose a method. Where RLlib has a
name for a setting, the field has that name.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from hyprl_envs import Task, World
from hyprl_spec import suggest_name

from .policies.architecture import ARCHITECTURE_KEYS, Architecture
from .policies.indices import compute_policy_indices
from .policies.policy import NUMPY_ACTIVATIONS

DEFAULT_GAMMA = 0.99
MAX_SMALL_TEAM_SIZE = 3  # above it, one team reward says too little about one agent's action
MAX_AGENTS_AT_FULL_BATCH = 4  # with more agents to a policy, default batches have fewer env steps
# Agents with one policy act alike, and only sampling breaks a deadlock among more than this many.
MAX_AGENTS_AT_NORMAL_ENTROPY, CROWD_ENTROPY_SCALE = 8, 5
MAX_BATCH_BYTES = 1 << 30  # of observations, of which an update makes a few copies
MIN_NUM_ENVS = 4
MAX_REPLAY_HORIZON = 10_000  # every sub-env keeps an action sequence of this length
MAX_PLANNED_ENV_STEPS, MAX_PLANNED_AGENT_STEPS = 9_000_000, 48_000_000


def define_setting(
    default: Any,
    kind: type | tuple[str, ...],
    low: float = 0,
    high: float = math.inf,
    *,
    optional: bool = False,
    per_task: bool = False,
) -> Any:
    """Return a field with its type or choices and its range. `per_task` defaults vary by task."""
    optional = optional or default is None
    metadata = {"kind": kind, "range": (low, high), "optional": optional, "per_task": per_task}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class TrainingRecipe:
    """The settings of every algorithm. docs/training.md describes each field."""

    algorithm: ClassVar[str]

    seed: int | None = define_setting(0, int, optional=True)
    max_env_steps: int | None = define_setting(None, int, 1)
    patience: int | None = define_setting(400_000, int, optional=True)  # steps without improvement
    rounds_per_iteration: int = define_setting(4, int, 1)  # training steps between evaluations
    num_envs_per_env_runner: int = define_setting(128, int, 1, per_task=True)
    train_batch_size_per_learner: int = define_setting(4096, int, 1, per_task=True)
    lr: float = define_setting(3e-3, float)
    gamma: float | None = define_setting(DEFAULT_GAMMA, float, 0, 1)
    selection_criterion: str = define_setting(
        "satisfaction", ("satisfaction", "return"), per_task=True
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _validate_value(setting.name, getattr(self, setting.name), setting.metadata)
            object.__setattr__(self, setting.name, value)

    @property
    def fragment_length(self) -> int:
        """The steps of each sub-env in one rollout."""
        return max(1, self.train_batch_size_per_learner // self.num_envs_per_env_runner)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def find_inactive_settings(self, task: Task) -> dict[str, str]:
        """Return, for each setting that could have no effect, the condition that it needs."""
        return {}


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(TrainingRecipe):
    """The settings of algorithms that train networks."""

    minibatch_size: int = define_setting(512, int, 1, per_task=True)
    grad_clip: float | None = define_setting(None, float, 1e-12)
    normalize_rewards: bool = define_setting(False, bool, per_task=True)
    policies_to_train: Sequence[str] | None = define_setting(None, list)  # None for all
    fcnet_hiddens: Sequence[int] | None = define_setting(None, list)
    fcnet_activation: str = define_setting("relu", str, per_task=True)
    conv_filters: Sequence[Sequence[Any]] | None = define_setting(None, list)
    use_lstm: bool = define_setting(False, bool, per_task=True)
    lstm_cell_size: int = define_setting(64, int, 1)

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{key: getattr(self, key) for key in ARCHITECTURE_KEYS})

    def find_inactive_settings(self, task: Task) -> dict[str, str]:
        return _select_unmet(
            (["conv_filters"], bool(task.layout.image_spaces), "an env with uint8 images"),
            (["lstm_cell_size"], self.use_lstm, "use_lstm=True"),
            (
                ["normalize_rewards"],
                not task.has_success_reward,
                "a reward other than the formula's",
            ),
        )


@dataclass(frozen=True, kw_only=True)
class PPORecipe(NetworkRecipe):
    algorithm = "ppo"

    gamma: float | None = define_setting(None, float, 0, 1, per_task=True)  # None: a schedule
    num_epochs: int = define_setting(2, int, 1)
    extra_epochs: int = define_setting(0, int, per_task=True)  # once dynamics are stochastic
    lambda_: float = define_setting(0.8, float, 0, 1)
    clip_param: float = define_setting(0.2, float)
    entropy_coeff: float = define_setting(0.02, float, per_task=True)
    vf_loss_coeff: float = define_setting(0.5, float)
    planned_env_steps: int = define_setting(MAX_PLANNED_ENV_STEPS, int, 1, per_task=True)

    # "unknown" is treated as deterministic until Go-Explore finds two episodes that disagree.
    dynamics: str = define_setting(
        "stochastic", ("deterministic", "stochastic", "unknown"), per_task=True
    )
    objective: str = define_setting(
        "reward", ("reward", "satisfaction", "per_agent"), per_task=True
    )
    critic: str = define_setting("centralized", ("centralized", "per_agent"), per_task=True)
    caution: float = define_setting(20.0, float, per_task=True)  # the largest success bonus
    forgiveness: float = define_setting(0.2, float, 0, 1, per_task=True)  # violation discount
    pull: float = define_setting(0.2, float, per_task=True)  # distance-shaping coefficient
    near_miss_reward: float = define_setting(0.5, float, per_task=True)
    league_size: int = define_setting(8, int, per_task=True)

    replay: bool = define_setting(True, bool, per_task=True)  # Go-Explore and the rest below
    openings: bool = define_setting(True, bool, per_task=True)  # return trajectories
    variations: bool = define_setting(True, bool, per_task=True)  # mutated trajectories
    imitation: float = define_setting(0.05, float, per_task=True)  # self-imitation coefficient
    distillation: bool = define_setting(True, bool, per_task=True)
    trembling: float = define_setting(0.15, float, 0, 1, per_task=True)  # P(random action)
    fine_tuning_entropy_scale: float = define_setting(3.0, float, per_task=True)

    def find_inactive_settings(self, task: Task) -> dict[str, str]:
        is_shaped = self.objective != "reward"
        may_be_stochastic = self.dynamics != "deterministic"
        # In a deterministic env, the objective applies only during fine-tuning with noise.
        is_objective_used = may_be_stochastic or self.trembling > 0
        is_satisfaction = self.objective == "satisfaction" and is_objective_used
        satisfaction = 'objective="satisfaction" and a stochastic env'
        has_opponents = bool(task.roles.opponents)
        plans_run_length = self.max_env_steps is None and bool(self.patience)
        return super().find_inactive_settings(task) | _select_unmet(
            (["extra_epochs"], may_be_stochastic, "a stochastic env"),
            (["planned_env_steps"], plans_run_length, "a patience and no max_env_steps"),
            (["planned_env_steps"], is_objective_used, "a stochastic env or trembling above 0"),
            (["caution"], is_satisfaction, satisfaction),
            (
                ["pull"],
                is_satisfaction and may_be_stochastic and task.machine.has_goal,
                f"a formula with a goal, {satisfaction}",
            ),
            (
                ["forgiveness"],
                is_shaped and may_be_stochastic and task.machine.can_be_violated,
                'a formula that can be violated, a stochastic env and no objective="reward"',
            ),
            (["near_miss_reward"], is_satisfaction and has_opponents, f"opponents, {satisfaction}"),
            (["league_size"], has_opponents, "opponents"),
            (["openings", "variations", "imitation", "distillation"], self.replay, "replay=True"),
            (["trembling"], self.replay and is_shaped, 'replay=True and no objective="reward"'),
            (["fine_tuning_entropy_scale"], self.trembling > 0, "trembling above 0"),
        )


@dataclass(frozen=True, kw_only=True)
class DQNRecipe(NetworkRecipe):
    algorithm = "dqn"

    rounds_per_iteration: int = define_setting(16, int, 1)
    num_envs_per_env_runner: int = define_setting(64, int, 1, per_task=True)
    train_batch_size_per_learner: int = define_setting(512, int, 1, per_task=True)
    minibatch_size: int = define_setting(256, int, 1, per_task=True)
    gamma: float = define_setting(0.95, float, 0, 1)
    fcnet_activation: str = define_setting("tanh", str)
    replay_ratio: float = define_setting(4.0, float)  # samples trained on for each env step
    replay_capacity: int = define_setting(50_000, int, 1)
    n_step: int = define_setting(3, int, 1)
    tau: float = define_setting(0.5, float, 0, 1)  # the target networks' Polyak coefficient
    final_epsilon: float = define_setting(0.05, float, 0, 1)
    epsilon_steps: int = define_setting(30_000, int)  # env steps over which epsilon falls from 1


@dataclass(frozen=True, kw_only=True)
class CQRecipe(TrainingRecipe):
    algorithm = "cq"

    num_envs_per_env_runner: int = define_setting(32, int, 1, per_task=True)
    train_batch_size_per_learner: int = define_setting(2048, int, 1, per_task=True)
    lr: float = define_setting(1.0, float)
    gamma: float = define_setting(0.9, float, 0, 1)
    epsilon: float = define_setting(0.1, float, 0, 1)
    solo_steps: int = define_setting(20_000, int)  # for each agent; they count as env steps
    remembered: int = define_setting(15, int, 1)  # rewards kept for each state and action
    significance: float = define_setting(0.1, float, 0, 1)  # of the t-test
    confidence: int = define_setting(200, int, 1)  # local visits after which an unused mark expires


RECIPE_CLASSES: dict[str, type[TrainingRecipe]] = {
    recipe.algorithm: recipe for recipe in (PPORecipe, DQNRecipe, CQRecipe)
}


class InactiveSettingError(ValueError):
    def __init__(self, name: str, value: Any = None, condition: str = "") -> None:
        super().__init__(name, value, condition)
        self.name = name

    def __str__(self) -> str:
        name, value, condition = self.args
        return f"{name}={value!r} would have no effect: it needs {condition}. Leave it out."


def select_default_recipe(
    task: Task,
    algorithm: str = "ppo",
    overrides: Mapping[str, Any] | None = None,
    *,
    has_custom_networks: bool = False,
    unchecked_settings: Collection[str] = (),
) -> TrainingRecipe:
    """Return the recipe for `task`. Defaults adapt to `overrides`, which must all have an effect.

    `has_custom_networks` says that some actor is not built from the recipe's architecture.
    `unchecked_settings` may have no effect, as those of a stored recipe may under a new budget.
    """
    recipe_class, overrides = RECIPE_CLASSES[algorithm], dict(overrides or {})
    static_defaults = recipe_class().to_dict()
    if unknown := sorted(overrides.keys() - static_defaults.keys()):
        choices = suggest_name(unknown[0], static_defaults)
        raise ValueError(f"hyprl's {algorithm} has no setting {unknown[0]}. {choices}")
    validated = recipe_class(**overrides).to_dict()
    builder = _RecipeBuilder(static_defaults, {name: validated[name] for name in overrides})
    if isinstance(task.simulator, World):
        task.simulator.probe_randomness()

    builder.set_default("selection_criterion", "return" if task.uses_env_reward else "satisfaction")
    _select_batch_sizes(task, builder, algorithm)
    if issubclass(recipe_class, NetworkRecipe):
        _select_network(task, builder, algorithm, has_custom_networks)
    if recipe_class is PPORecipe:
        _select_objective(task, builder)
        _select_exploration(task, builder, has_custom_networks)
        _select_optimization(task, builder)
    if issubclass(recipe_class, NetworkRecipe):
        builder.set_default("normalize_rewards", not task.has_success_reward)

    recipe = recipe_class(**builder.values)
    for name, condition in recipe.find_inactive_settings(task).items():
        # Turning off what is already off is not ignored, and a user's module reads its own keys.
        is_changed = bool(builder.values[name]) and name in builder.changed_names - {
            *unchecked_settings
        }
        if is_changed and not (has_custom_networks and name in ARCHITECTURE_KEYS):
            raise InactiveSettingError(name, builder.values[name], condition)
    return recipe


class _RecipeBuilder:
    """A recipe's values while its defaults are being chosen."""

    def __init__(self, defaults: dict[str, Any], overrides: dict[str, Any]) -> None:
        self.overrides = overrides
        self._defaults = defaults

    @property
    def values(self) -> dict[str, Any]:
        return self._defaults | self.overrides

    @property
    def changed_names(self) -> set[str]:
        return {name for name, value in self.overrides.items() if value != self._defaults[name]}

    def set_default(self, name: str, default: Any) -> Any:
        """Set a default, and return the value in force."""
        self._defaults[name] = default
        return self.values[name]

    def disable_unless(self, condition: bool, *names: str) -> None:
        for name in () if condition else names:
            self._defaults[name] = type(self._defaults[name])(0)


def _select_batch_sizes(task: Task, builder: _RecipeBuilder, algorithm: str) -> None:
    simulator, base = task.simulator, RECIPE_CLASSES[algorithm]()
    factor = min(1, MAX_AGENTS_AT_FULL_BATCH / max(map(len, task.roles.policies.values())))
    is_random = simulator.has_random_start or simulator.has_random_steps
    if algorithm == "ppo" and factor == 1 and is_random and isinstance(simulator, World):
        factor = 2  # a World's steps are cheap, and a larger batch averages its noise
    spaces = [task.layout.space, *task.layout.image_spaces.values()]
    step_bytes = sum(int(space.low.nbytes) for space in spaces)

    preferred_num_envs = simulator.native_num_envs or int(base.num_envs_per_env_runner * factor)
    affordable_num_envs = MAX_BATCH_BYTES // (step_bytes * base.fragment_length)
    limits = [max(MIN_NUM_ENVS, min(preferred_num_envs, affordable_num_envs))]
    if "train_batch_size_per_learner" in builder.overrides:
        limits.append(builder.overrides["train_batch_size_per_learner"])
    if budget := builder.values["max_env_steps"]:
        limits.append(max(1, budget // base.fragment_length))
    num_envs = builder.set_default("num_envs_per_env_runner", min(limits))

    preferred_size = max(
        num_envs * base.fragment_length, int(base.train_batch_size_per_learner * factor)
    )
    affordable_size = max(num_envs, MAX_BATCH_BYTES // step_bytes)
    batch_size = builder.set_default(
        "train_batch_size_per_learner", min(preferred_size, affordable_size)
    )
    if batch_size < num_envs:
        raise ValueError(
            f"train_batch_size_per_learner={batch_size} is less than one step of each of "
            f"num_envs_per_env_runner={num_envs}. Raise the first, or lower the second."
        )
    if batch_size * step_bytes > 4 * MAX_BATCH_BYTES:
        raise ValueError(
            f"a batch of {batch_size:,} env steps would hold {batch_size * step_bytes / 1e9:.1f} "
            "GB of observations. Lower train_batch_size_per_learner, or shrink the images, as "
            "SuperSuit's resize_v1 does."
        )
    if isinstance(base, NetworkRecipe):
        minibatch_size = max(1, min(int(base.minibatch_size * factor), batch_size // 2))
        builder.set_default("minibatch_size", minibatch_size)


def _select_network(
    task: Task, builder: _RecipeBuilder, algorithm: str, has_custom_networks: bool
) -> None:
    policy_names = list(task.roles.policies)
    trained_names = builder.values["policies_to_train"]
    if trained_names is not None and not (trained_names and set(trained_names) <= {*policy_names}):
        raise ValueError(
            f"policies_to_train={trained_names} must name one or more of {', '.join(policy_names)}."
        )
    if algorithm == "ppo":
        # ReLU is faster, and as good on inputs within [-1, 1]. On others tanh learns far sooner.
        has_large_inputs = (task.layout.max_abs_values > 1).any()
        builder.set_default("fcnet_activation", "tanh" if has_large_inputs else "relu")
        # An actor that is denied the automaton state must remember its own observations.
        builder.set_default(
            "use_lstm", bool(task.layout.history_signals) and not has_custom_networks
        )


def _select_objective(task: Task, builder: _RecipeBuilder) -> None:
    simulator, has_opponents = task.simulator, bool(task.roles.opponents)
    shares_policy = len(task.roles.policies) < len(task.agents)
    # Go-Explore solves a deterministic world in which each agent has its own policy.
    is_large_team = (
        len(task.agents) > MAX_SMALL_TEAM_SIZE
        and not has_opponents
        and (shares_policy or not simulator.deterministic)
    )
    if task.reward not in ("progress", "progress-v1"):
        default_objective = "reward"
    else:
        default_objective = "per_agent" if is_large_team else "satisfaction"
    objective = builder.set_default("objective", default_objective)
    if objective != "reward" and not task.has_success_reward:
        raise ValueError(
            f'objective="{objective}" needs reward="progress" or "sparse", not "{task.reward}".'
        )
    if objective == "per_agent" and (has_opponents or len(task.agents) == 1):
        raise ValueError('objective="per_agent" needs several agents and no opponents.')
    builder.set_default("critic", "per_agent" if is_large_team else "centralized")
    builder.set_default("gamma", DEFAULT_GAMMA if objective == "reward" else None)

    is_satisfaction = objective == "satisfaction"
    start_may_vary = simulator.has_random_start is not False
    builder.disable_unless(is_satisfaction, "caution")
    builder.disable_unless(objective != "reward" and not has_opponents, "forgiveness")
    # Progress is a fraction of the initial distance, so it is noisy where starts vary.
    builder.disable_unless(is_satisfaction and start_may_vary and task.machine.has_goal, "pull")
    # From a fixed start, the only sure way past an opponent may be a near miss.
    pays_near_misses = is_satisfaction and has_opponents and start_may_vary
    builder.disable_unless(pays_near_misses, "near_miss_reward")
    builder.disable_unless(has_opponents, "league_size")


def _select_exploration(task: Task, builder: _RecipeBuilder, has_custom_networks: bool) -> None:
    simulator, values = task.simulator, builder.values
    is_mlp = values["fcnet_activation"] in NUMPY_ACTIVATIONS and not (
        has_custom_networks or values["use_lstm"] or task.layout.image_spaces
    )
    has_plain_choices = all(
        indices.distribution.is_discrete and indices.mask_columns is None
        for indices in compute_policy_indices(task).values()
    )
    is_random = bool(simulator.has_random_start or simulator.has_random_steps)
    is_stochastic = (
        values["dynamics"] == "stochastic" if "dynamics" in builder.overrides else is_random
    )
    unmet = _select_unmet(
        (["replay"], not is_stochastic and not task.roles.opponents, "a deterministic env"),
        # Go-Explore seeks satisfaction, which is not the objective of another reward.
        (["replay"], task.has_success_reward, 'reward="progress" or "sparse"'),
        (["replay"], task.horizon <= MAX_REPLAY_HORIZON, f"a horizon up to {MAX_REPLAY_HORIZON:,}"),
        (["replay"], has_plain_choices, "discrete actions with no masks"),
        (["replay"], is_mlp, "built-in MLPs with relu or tanh"),
        (["replay"], values["policies_to_train"] is None, "all policies to be trained"),
    )
    uses_replay = builder.set_default("replay", not unmet)
    if uses_replay and unmet:
        raise InactiveSettingError("replay", True, unmet["replay"])

    if is_random or task.roles.opponents:
        default_dynamics = "stochastic"
    elif simulator.deterministic:
        default_dynamics = "deterministic"
    else:
        default_dynamics = "unknown" if uses_replay else "stochastic"
    dynamics = builder.set_default("dynamics", default_dynamics)
    if dynamics == "unknown" and not uses_replay:
        raise InactiveSettingError("dynamics", dynamics, "replay=True, which tests them")
    if dynamics == "deterministic" and task.roles.opponents:
        raise InactiveSettingError("dynamics", dynamics, "a task with no opponents")

    builder.disable_unless(uses_replay, "openings", "variations", "imitation", "distillation")
    builder.disable_unless(uses_replay and values["objective"] != "reward", "trembling")
    is_stochastic_or_noisy = dynamics != "deterministic" or builder.values["trembling"] > 0
    builder.disable_unless(is_stochastic_or_noisy, "caution", "forgiveness")
    builder.disable_unless(dynamics != "deterministic", "pull")


def _select_optimization(task: Task, builder: _RecipeBuilder) -> None:
    is_crowded = any(
        len(indices.agents) > MAX_AGENTS_AT_NORMAL_ENTROPY and indices.distribution.is_discrete
        for indices in compute_policy_indices(task).values()
    )
    if is_crowded:
        builder.set_default("entropy_coeff", PPORecipe.entropy_coeff * CROWD_ENTROPY_SCALE)
    if is_crowded or not builder.values["trembling"]:
        builder.set_default("fine_tuning_entropy_scale", 1.0)
    # A step of an attached env costs far more than a gradient step.
    if not isinstance(task.simulator, World) and builder.values["dynamics"] != "deterministic":
        builder.set_default("extra_epochs", 4)
    planned_steps = min(MAX_PLANNED_ENV_STEPS, MAX_PLANNED_AGENT_STEPS // len(task.agents))
    builder.set_default("planned_env_steps", planned_steps)


def _select_unmet(*requirements: tuple[list[str], bool, str]) -> dict[str, str]:
    """From (setting names, whether the condition holds, the condition), keep the unmet ones."""
    return {
        name: condition for names, is_met, condition in requirements if not is_met for name in names
    }


def _validate_value(name: str, value: Any, metadata: Mapping[str, Any]) -> Any:
    """Return `value` as a plain JSON value of the setting's type, or raise `ValueError`."""
    kind, (low, high) = metadata["kind"], metadata["range"]
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None and metadata["optional"]:
        return None
    if kind in (int, float):
        is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        if is_number and low <= value <= high and (kind is float or value == int(value)):
            return kind(value)
        bounds = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
        expected = f"{'an integer' if kind is int else 'one number'} {bounds}"
    elif isinstance(kind, tuple):
        if value in kind:
            return value
        expected = f"one of {', '.join(kind)}"
    elif kind is list:
        if isinstance(value, list | tuple):
            return [list(item) if isinstance(item, tuple) else item for item in value]
        expected = "a list"
    elif isinstance(value, kind):
        return value
    else:
        expected = "true or false" if kind is bool else "a string"
    raise ValueError(f"{name} must be {expected}, not {value!r}.")
