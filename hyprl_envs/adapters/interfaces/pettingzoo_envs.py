"""Adapters of PettingZoo's parallel and AEC envs."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

from .attachment import AgentName
from .env_adapter import (
    HAS_TURN,
    AgentDict,
    EnvAdapter,
    ResetOptions,
    StepOutput,
    make_reset_arguments,
    reset_env,
    step_env,
)

MAX_DEAD_STEPS = 100  # in a row, for each agent: beyond this the env is in an infinite loop


class ParallelAdapter(EnvAdapter):
    """A PettingZoo parallel env."""

    def __init__(self, env: Any) -> None:
        names = getattr(env, "possible_agents", None)
        if not names:
            raise ValueError("the env has no possible_agents. List in it every agent that may act.")
        observation_spaces = {name: env.observation_space(name) for name in names}
        super().__init__(env, observation_spaces, {name: env.action_space(name) for name in names})

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[AgentDict, AgentDict]:
        return reset_env(self.env, seed, options)

    def step(self, actions: AgentDict) -> tuple[AgentDict, ...]:
        return step_env(self.env, actions)  # type: ignore[no-any-return]

    def get_present_agents(self) -> Collection[AgentName]:
        return self.env.agents  # type: ignore[no-any-return]


class BaseAECAdapter(ParallelAdapter):
    """Makes the same `step` calls on an AEC env as PettingZoo's `agent_iter` loop.

    An agent ends at its dead step, which is where that loop last reads it. An agent for which the
    env has no observation keeps its latest one, or None before its first.
    """

    may_omit_observations = True

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[AgentDict, AgentDict]:
        self.env.reset(**make_reset_arguments(seed, options))
        self._latest_observations: dict[AgentName, Any] = {}
        self._latest_infos: dict[AgentName, dict[str, Any]] = {}
        self._exited_names: set[AgentName] = set()
        self._output: Any = StepOutput({}, self._get_cumulative_rewards(), {}, {}, {})
        self._run_dead_steps()
        output = self._finish_step(())
        self._add_rewards(output.rewards)  # reported with the first step
        return output.observations, output.infos

    def get_present_agents(self) -> Collection[AgentName]:
        """Some envs keep an agent in `agents` after its dead step."""
        exited_names = self._exited_names
        return [
            name for name in self.env.agents if name not in exited_names or not self._is_done(name)
        ]

    def _step_selected_agent(self, action: Any) -> None:
        self._exited_names.discard(self.env.agent_selection)
        self.env.step(action)
        self._add_rewards(self.env.rewards)
        self._run_dead_steps()

    def _run_dead_steps(self) -> None:
        """Step with None until a live agent is selected or the episode is over."""
        env, output = self.env, self._output
        dead_step_count = 0
        while self.get_present_agents():
            name = env.agent_selection
            if name not in env.agents:
                raise ValueError(
                    f"the env's agent_selection is {name!r}, which is not in its agents, "
                    f"{list(env.agents)}. Select the next agent before or after the dead step."
                )
            if not self._is_done(name):
                return
            dead_step_count += 1
            if dead_step_count > MAX_DEAD_STEPS * len(self.names):
                raise ValueError(
                    f"the env keeps selecting {name!r}, which has ended. Call "
                    "self._was_dead_step(action) in its step method to remove such an agent."
                )
            output.terminations[name] = env.terminations.get(name, False)
            output.truncations[name] = env.truncations.get(name, False)
            if name not in self._exited_names:
                self._read_agent(name)
                if self.on_agent_exit:
                    self.on_agent_exit(name, output.observations[name], output.infos[name])
                self._exited_names.add(name)
            # A dead step need not clear `rewards`, so take what it adds to `last()` instead.
            before = self._get_cumulative_rewards()
            env.step(None)
            after = self._get_cumulative_rewards()
            after.pop(name, None)
            self._add_rewards({other: after[other] - before.get(other, 0) for other in after})

    def _finish_step(self, previous_names: Collection[AgentName]) -> StepOutput:
        """Read the remaining agents, and return the output since the previous call."""
        output: StepOutput = self._output
        present_names = self.get_present_agents()
        for name in present_names:
            self._exited_names.discard(name)  # it may have respawned since its dead step
            self._output.terminations[name] = self._output.truncations[name] = False
            self._read_agent(name)
        for name in previous_names:
            if name not in present_names and name not in self._exited_names:  # it had no dead step
                self._read_agent(name)
        self._output = StepOutput({}, {}, {}, {}, {})
        return output

    def _read_agent(self, name: AgentName) -> None:
        env = self.env
        is_selected = name == env.agent_selection and name in env.agents
        try:
            observation = env.observe(name)
        except Exception:
            # `agent_iter` observes only the selected agent, so an env may reject other calls.
            if is_selected:
                raise
            observation = None
        if observation is not None:
            self._latest_observations[name] = deepcopy(observation)  # the env may reuse its buffer
        held_info = {} if is_selected else self._latest_infos.get(name, {})
        info = self._latest_infos[name] = {**held_info, **(env.infos.get(name) or {})}
        if self.takes_turns:
            info[HAS_TURN] = is_selected and not self._is_done(name)
        self._output.observations[name] = self._latest_observations.get(name)
        self._output.infos[name] = info

    def _is_done(self, name: AgentName) -> bool:
        return bool(self.env.terminations.get(name) or self.env.truncations.get(name))

    def _get_cumulative_rewards(self) -> dict[AgentName, Any]:
        return dict(getattr(self.env, "_cumulative_rewards", {}))

    def _add_rewards(self, rewards: AgentDict) -> None:
        totals = self._output.rewards
        for name, reward in rewards.items():
            totals[name] = totals.get(name, 0) + reward


class ParallelizableAECAdapter(BaseAECAdapter):
    """An AEC env with `is_parallelizable`, in which one step is one move of every agent."""

    def step(self, actions: AgentDict) -> StepOutput:
        previous_names, pending_actions = self.get_present_agents(), dict(actions)
        while self.get_present_agents() and (name := self.env.agent_selection) in pending_actions:
            if len(pending_actions) < len(actions):
                self._read_agent(name)  # the env may have an observation only at the agent's turn
            self._step_selected_agent(pending_actions.pop(name))
        return self._finish_step(previous_names)


class AECAdapter(BaseAECAdapter):
    """An AEC env in which one step is one agent's move."""

    takes_turns = True

    def step(self, actions: AgentDict) -> StepOutput:
        previous_names = self.get_present_agents()
        self._step_selected_agent(actions[self.env.agent_selection])
        return self._finish_step(previous_names)

    def get_acting_agents(self, present_names: Collection[AgentName]) -> Collection[AgentName]:
        return [self.env.agent_selection]

    def get_time_limit(self) -> int | None:
        """Assume one move for each agent in a cycle. `SubEnv` checks that episodes end by then."""
        limit = super().get_time_limit()
        if limit is not None and hasattr(self.env.unwrapped, "max_cycles"):
            return limit * len(self.names)
        return limit
