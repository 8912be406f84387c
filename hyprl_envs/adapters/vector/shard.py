"""The sub-envs that one process holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...actions import MASK, Space, get_choice_counts, unbatch_actions
from ...simulator import Actions, Array, TimeStep
from ..conversion.encoding import Encoder
from ..conversion.signals import stack_signals
from ..interfaces.attachment import AgentName, Attachment
from ..interfaces.detection import make_env_adapter
from ..interfaces.env_adapter import ResetOptions
from .sub_env import SubEnv

AttachmentFactory = Callable[[], Attachment]

NO_FACTORY_MESSAGE = "more instances of the attached env are needed. Give a function that makes it."
SAME_ENV_MESSAGE = "the function returned the same env twice. Make a new one at each call."


@dataclass(frozen=True)
class AgentBinding:
    """Binds one trace variable to an agent of the env. It is the same in every sub-env."""

    name: AgentName
    encoder: Encoder
    signal_types: Mapping[str, type]
    formula_signals: tuple[str, ...]  # the names of those that the formula reads
    action_space: Space


class Shard:
    """Holds sub-envs by their ids in the pool. Each is created at its first reset.

    `step` and `read` use loops: in a batch of one, a comprehension's call overhead is measurable.
    """

    def __init__(
        self, agents: Mapping[str, AgentBinding], factory: AttachmentFactory | None
    ) -> None:
        self.agents, self.factory = agents, factory
        self.sub_envs: dict[int, SubEnv] = {}
        self._is_overrun_validated = False  # once is enough, and it costs several episodes

    def reset(
        self, env_ids: Sequence[int], seeds: Sequence[int | None], options: ResetOptions
    ) -> None:
        for env_id, seed in zip(env_ids, seeds, strict=True):
            if env_id not in self.sub_envs:
                self.sub_envs[env_id] = self._create_sub_env()
            self.sub_envs[env_id].reset(seed, options)

    def step(
        self, env_ids: Sequence[int], actions: Actions, returns_rewards: bool
    ) -> tuple[TimeStep, Array | None]:
        action_lists, rewards = {}, []
        for variable, agent in self.agents.items():
            action_lists[variable] = unbatch_actions(agent.action_space, actions[variable])
        for row, env_id in enumerate(env_ids):
            sub_env = self.sub_envs[env_id]
            sub_env.step(action_lists, row)
            if sub_env.is_overrun and not self._is_overrun_validated:
                sub_env.validate_overrun()
                self._is_overrun_validated = True
            for agent in self.agents.values():
                rewards.append(sub_env.rewards.get(agent.name, 0.0))
        time_step = self.read(env_ids)
        if not returns_rewards:
            return time_step, None
        return time_step, np.array(rewards, float).reshape(len(env_ids), len(self.agents))

    def read(self, env_ids: Sequence[int]) -> TimeStep:
        sub_envs, terminated = [], []
        for env_id in env_ids:
            sub_env = self.sub_envs[env_id]
            sub_envs.append(sub_env)
            terminated.append(not sub_env.live_names)
        time_step = TimeStep({}, {}, np.array(terminated, bool))
        for variable, agent in self.agents.items():
            name, observations, infos, signals = agent.name, [], [], []
            for sub_env in sub_envs:
                observations.append(sub_env.observations[name])
                infos.append(sub_env.infos[name])
                signals.append(sub_env.signals[name])
            vector, images, mask = agent.encoder.encode_batch(observations, infos)
            time_step.observations[variable] = vector
            time_step.signals[variable] = stack_signals(name, agent.signal_types, signals)
            if images:
                time_step.images[variable] = images
            if mask is not None:
                time_step.masks[variable] = mask
            elif MASK in infos[0]:
                _validate_ignored_mask(agent)
        return time_step

    def render(self, env_ids: Sequence[int]) -> Array | None:
        return self.sub_envs[env_ids[0]].adapter.render_rgb_array()

    def close(self) -> None:
        for sub_env in self.sub_envs.values():
            sub_env.close()

    def _create_sub_env(self) -> SubEnv:
        if self.factory is None:
            raise ValueError(NO_FACTORY_MESSAGE)
        attachment = self.factory()
        adapter = make_env_adapter(attachment, tuple(self.agents))
        existing_ids = {
            id(env.unwrapped)
            for sub_env in self.sub_envs.values()
            for env in sub_env.adapter.get_envs()
        }
        if any(id(env.unwrapped) in existing_ids for env in adapter.get_envs()):
            raise ValueError(SAME_ENV_MESSAGE)
        names = {variable: agent.name for variable, agent in self.agents.items()}
        return SubEnv(attachment, adapter, names)


def _validate_ignored_mask(agent: AgentBinding) -> None:
    """Raise ValueError if the encoder ignores an info's mask only because reset gave none."""
    if not agent.encoder.description["flat"] and get_choice_counts(agent.action_space):
        raise ValueError(
            f"the info of {agent.name!r} has an {MASK} now, but had none at reset. "
            "Include it at reset too, so that it can be applied."
        )
