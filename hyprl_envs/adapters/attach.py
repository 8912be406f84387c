"""Attaches a formula to a third-party env."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hyprl_spec import SpecLike

from ..env import FormulaEnv
from ..observability import ObservedSignals
from ..task import ProductVectorEnv, Task
from .conversion.provenance import AuditedReader, SignalProvenance
from .interfaces.attachment import Attachment, FixedPolicy, SignalReader
from .interfaces.detection import is_vmas_env
from .simulator import AttachedSimulator, PooledSimulator
from .vector.pool import SEED_LIMIT
from .vector.shard import AttachmentFactory
from .vmas import VmasSimulator

IS_CREATING_SUB_ENV = ContextVar("is_creating_sub_env", default=False)
UNUSED_RNG = np.random.default_rng(0)  # for a vector env that is given its seed, and draws none


class AttachedEnv(FormulaEnv):
    """Forwards seeds, reset options and rendering to the wrapped env, `env`."""

    def __init__(self, task: Task, simulator: AttachedSimulator) -> None:
        self.simulator, self.attachment = simulator, simulator.attachment
        self.env = env = simulator.attachment.env
        self._is_seeded = False
        super().__init__(task, "attached")
        first_env = next(iter(env.values())) if isinstance(env, Mapping) else env
        self.metadata = {
            **self.metadata,
            "render_modes": [],
            **getattr(first_env, "metadata", {}),
            "is_parallelizable": True,
        }
        self.render_mode = getattr(first_env, "render_mode", None)

    def render(self) -> Any:
        return self.simulator.render()

    def _start_episode(self, seed: int | None, options: dict[str, Any] | None) -> ProductVectorEnv:
        self._is_seeded |= seed is not None
        if not self._is_seeded:  # deep copies of this env would share the wrapped env's RNG state
            seed = secrets.randbelow(SEED_LIMIT)
        with self.simulator.use_reset_arguments(seed, options):
            return self.task.make_vector_env(1, UNUSED_RNG)

    def _create_info(self, agent: str) -> dict[str, Any]:
        info, reward = self.simulator.get_info_and_reward(agent)
        return {**info, "env_reward": reward}


class LazyAttachedEnv(AttachedEnv):
    """Compiles its formula on first use, since a further sub-env needs only the attachment."""

    def __init__(self, attachment: Attachment, build_env: Callable[[], AttachedEnv]) -> None:
        self.attachment, self._build_env = attachment, build_env

    def __getattr__(self, name: str) -> Any:
        if build_env := self.__dict__.pop("_build_env", None):
            self.__dict__.update(build_env().__dict__ | self.__dict__)
        return object.__getattribute__(self, name)


def make_simulator(
    attachment: Attachment, spec: SpecLike, factory: AttachmentFactory | None = None
) -> AttachedSimulator:
    """Return the simulator of `attachment`, with the provenance of its signals tracked."""
    simulator_class = VmasSimulator if is_vmas_env(attachment.env) else PooledSimulator
    if attachment.signals is None:
        return simulator_class(attachment, spec, factory)
    provenance = SignalProvenance(_get_user_reader(attachment.signals))
    audited_factory = factory and partial(_make_audited_attachment, factory, provenance)
    return simulator_class(_add_audit(attachment, provenance), spec, audited_factory)


def _make_audited_attachment(
    factory: AttachmentFactory, provenance: SignalProvenance
) -> Attachment:
    return _add_audit(factory(), provenance)


def _add_audit(attachment: Attachment, provenance: SignalProvenance) -> Attachment:
    reader = attachment.signals and AuditedReader(_get_user_reader(attachment.signals), provenance)
    return replace(attachment, signals=reader)


def _get_user_reader(reader: SignalReader) -> SignalReader:
    return reader.reader if isinstance(reader, AuditedReader) else reader


def attach(
    env: Any,
    spec: SpecLike,
    *,
    signals: SignalReader | None = None,
    agents: Mapping[str, Any] | None = None,
    others: FixedPolicy | None = None,
    horizon: int | None = None,
    reset_options: Mapping[str, Any] | None = None,
    flat_observations: bool = False,
    workers: int | None = None,
    reward: str = "progress",
    sharing: str = "skolem",
    stop: str | None = None,
    same_policy: Sequence[Sequence[str]] | None = None,
    opponents: Sequence[str] = (),
    memory: bool = True,
    observed_signals: ObservedSignals = None,
) -> AttachedEnv:
    """Return `env` as a parallel env whose rewards and observations are derived from `spec`.

    `env` is a PettingZoo, Gymnasium or VMAS env, or a dict of Gymnasium envs with one run for each
    trace variable. It is reset here, to infer its signals.

    `signals(env, agent, observation, info)` returns an agent's signals; by default they are its
    info. `agents` maps trace variables to the env's names where they differ, and groups to lists
    of them. `others(agent, observation)` acts for agents that the formula does not name.
    `observed_signals` names signals that an agent observes although `signals` does not compute
    them from its observation alone.
    """
    attachment = Attachment(
        env, horizon, signals, agents or {}, others, reset_options, flat_observations, workers
    )

    def build_env() -> AttachedEnv:
        simulator = make_simulator(attachment, spec)
        task = Task(
            simulator,
            simulator.spec,
            reward,
            sharing,
            stop,
            same_policy,
            opponents,
            memory,
            observed_signals,
        )
        return AttachedEnv(task, simulator)

    return LazyAttachedEnv(attachment, build_env) if IS_CREATING_SUB_ENV.get() else build_env()
