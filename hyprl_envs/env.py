"""The PettingZoo parallel env of a task: a vector env with one sub-env, unbatched."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import ParallelEnv

from hyprl_spec import suggest_name

from .actions import MASK, ActionValidator, unflatten_mask
from .observation import VECTOR
from .rendering import RENDER_MODES, Viewer
from .simulator import Array
from .task import ProductVectorEnv, Task

Infos = dict[str, dict[str, Any]]
StepResult = tuple[dict[str, Array], dict[str, float], dict[str, bool], dict[str, bool], Infos]


class FormulaEnv(ParallelEnv):  # type: ignore[misc]
    """Its agents are the formula's trace variables. They all terminate at the same step."""

    def __init__(self, task: Task, name: str, render_mode: str | None = None) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise ValueError(
                f"unknown render_mode '{render_mode}'. {suggest_name(render_mode, RENDER_MODES)}"
            )
        self.task = task
        self.metadata = {
            "name": name,
            "render_modes": list(RENDER_MODES),
            "render_fps": Viewer.FPS,
            "is_parallelizable": True,
        }
        self.render_mode = render_mode
        self.possible_agents = list(task.agents)
        self.agents: list[str] = []
        self.observation_spaces = {
            agent: copy.deepcopy(task.layout.views[agent].space) for agent in task.agents
        }
        self.action_spaces = {
            agent: copy.deepcopy(task.simulator.action_spaces[agent]) for agent in task.agents
        }
        self.state_space = task.layout.space
        self.episode: ProductVectorEnv | None = None
        self._validators = {
            agent: ActionValidator(space) for agent, space in self.action_spaces.items()
        }
        self._viewer = Viewer(task, render_mode) if render_mode else None
        # None until seeded: deep copies of this env would share the state of a generator made here.
        self._rng: np.random.Generator | None = None

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], Infos]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        if self.episode is not None:
            self.episode.close()
        self.agents = []
        self.episode = self._start_episode(seed, options)
        observations, infos, _ = self._finish_step(self.episode)
        return observations, infos

    def step(self, actions: Mapping[str, Any]) -> StepResult:
        agents, episode = self.possible_agents, self._get_episode("step")
        (reward_row,) = episode.step(self.validate_actions(actions)).tolist()
        if len(reward_row) == 1:
            rewards = dict.fromkeys(agents, reward_row[0])
        else:
            rewards = dict(zip(agents, reward_row, strict=True))
        observations, infos, is_done = self._finish_step(episode)
        terminations, truncations = dict.fromkeys(agents, is_done), dict.fromkeys(agents, False)
        return observations, rewards, terminations, truncations, infos

    def state(self) -> Array:
        """Return the joint observation vector, for a centralized critic."""
        vector: Array = self._get_episode("state").observation[VECTOR][0]
        return vector.copy()

    def render(self) -> Array | str | None:
        self._get_episode("render")
        if self._viewer is None:
            raise RuntimeError(f"render() needs a render_mode: one of {', '.join(RENDER_MODES)}.")
        return self._viewer.render()

    def close(self) -> None:
        if self._viewer:
            self._viewer.close()
        self.task.simulator.close()

    def validate_actions(self, actions: Mapping[str, Any]) -> dict[str, Any]:
        """Return `actions` as batches of one. Raise an error if the env cannot step with them."""
        if not self.agents:
            self._get_episode("step")
            raise RuntimeError("step() was called after the episode has ended. Call reset() first.")
        if actions.keys() != self.action_spaces.keys():
            if unknown_agents := [agent for agent in actions if agent not in self.action_spaces]:
                agent = unknown_agents[0]
                raise ValueError(f"there is no agent '{agent}'. {suggest_name(agent, self.agents)}")
            missing = ", ".join(agent for agent in self.agents if agent not in actions)
            raise ValueError(f"the action of {missing} is missing. Every agent acts at every step.")
        batches = {}
        for agent, validator in self._validators.items():
            try:
                batches[agent] = validator.to_batch(actions[agent])
            except ValueError as remedy:
                raise ValueError(
                    f"the action {actions[agent]!r} of {agent} is out of range. {remedy}"
                ) from None
        return batches

    def _start_episode(self, seed: int | None, options: dict[str, Any] | None) -> ProductVectorEnv:
        return self.task.make_vector_env(1, self._rng or np.random.default_rng())

    def _get_episode(self, method_name: str) -> ProductVectorEnv:
        if self.episode is None:
            raise RuntimeError(f"{method_name}() was called before reset. Call reset() first.")
        return self.episode

    def _finish_step(self, episode: ProductVectorEnv) -> tuple[dict[str, Array], Infos, bool]:
        """Update `agents` and the viewer. Return the observations, the infos and the done flag."""
        task, status, time_step = self.task, episode.status, episode.snapshot
        # Scalars are compared, since NumPy's fixed cost per call dominates for a batch of one.
        is_done = status.get_values(task.done_output).item() > 0
        is_satisfied = status.get_values("satisfied").item() > 0
        robustness = status.get_values("robustness").item() + 0.0  # clears -0.0
        self.agents = [] if is_done else self.possible_agents[:]
        if self._viewer:
            self._viewer.record_episode_step(episode)
        observations, infos = {}, {}
        for agent, space in self.action_spaces.items():
            observations[agent] = task.layout.views[agent].select_unbatched(episode.observation)
            infos[agent] = info = self._create_info(agent)
            info["satisfied"], info["robustness"] = is_satisfied, robustness
            info["signals"] = signals = {}
            for name, values in time_step.signals[agent].items():
                signals[name] = values.item() if values.ndim == 1 else values[0].copy()
            if agent in time_step.masks:
                info[MASK] = unflatten_mask(space, time_step.masks[agent][0])
            if is_done:  # a vector env's autoreset overwrites "satisfied", but not these two keys
                verdicts = status.clauses[0].tolist()
                info["clauses"] = dict(zip(task.spec.clauses, verdicts, strict=True))
                info["is_success"] = is_satisfied
        return observations, infos, is_done

    def _create_info(self, agent: str) -> dict[str, Any]:
        """Return a new dict with the entries of the agent's info that are not the formula's."""
        return {}
