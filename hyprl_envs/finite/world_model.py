"""The transition model of a `World`, recovered by enumerating its draws."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..simulator import TimeStep
from ..world import Array, State, World, count_envs, take_states
from .action_index import JointActionIndex
from .hidden_randomness import RandomnessDetector
from .limits import SearchBudget, UnsearchableError, get_chunk_size, iterate_chunks
from .model import ModelRefinedError, Outcomes, TransitionModel
from .outcomes import OutcomeEnumerator
from .state_index import get_row_bytes
from .state_key import StateKey


class WorldModel(TransitionModel):
    """The agents in `controlled_agents` select actions, and the others take their idle action."""

    _state_key: StateKey  # created from the first initial state

    def __init__(
        self, world: World, controlled_agents: Collection[str], budget: SearchBudget
    ) -> None:
        self._world, self._budget = world, budget
        # An idle agent's action can slip too, so it is then part of the joint action.
        action_spaces = {
            agent: world.action_spaces[agent]
            for agent in world.agents
            if agent in controlled_agents or world.action_slip
        }
        self.action_index = JointActionIndex(action_spaces, world.action_slip)
        self._idle_agents = action_spaces.keys() - set(controlled_agents)
        self._detector = RandomnessDetector(world)
        self._dtypes: dict[str, np.dtype[Any]] = {}

    def enumerate_initial_states(self) -> Iterator[Outcomes]:
        def reset(origins: Array, rng: Any) -> State:
            return self._world.reset(np.arange(len(origins)), rng)

        enumerator = OutcomeEnumerator("reset", reset, self._detector, self._budget)
        for states, origins, probabilities in enumerator.enumerate_outcomes(1):
            yield Outcomes(self._normalize_states(states), origins, probabilities)

    def sample_initial_state(self, seed: int) -> State:
        def reset() -> State:
            return self._world.reset(np.arange(1), np.random.default_rng(seed))

        state = self._detector.call("reset", reset)
        self._detector.scan_world()  # the world may have stored the generator
        return self._normalize_states(state)

    def enumerate_successors(self, states: State, joint_actions: Array) -> Iterator[Outcomes]:
        chunk_size = get_chunk_size(get_row_bytes(states.values()))
        for chunk in iterate_chunks(len(joint_actions), chunk_size):
            chunk_states = {name: values[chunk] for name, values in states.items()}
            step = partial(self._step, chunk_states, joint_actions[chunk])
            enumerator = OutcomeEnumerator("step", step, self._detector, self._budget)
            for outcomes in enumerator.enumerate_outcomes(chunk.stop - chunk.start):
                successors = self._normalize_states(outcomes.states)
                yield Outcomes(successors, outcomes.origins + chunk.start, outcomes.probabilities)

    def get_state_key(self, states: State) -> list[Array]:
        return self._state_key.select_arrays(states)

    def get_legal_actions(self, states: State) -> dict[str, Array]:
        """An agent whose mask allows no action may select any."""
        call_on_key = self._state_key.call_on_key
        masks = self._evaluate("masks", partial(call_on_key, self._world.masks), states)
        legal_actions = {}
        for agent, index in self.action_index.action_indices.items():
            if agent in self._idle_agents:
                get_idle_action = partial(call_on_key, partial(self._world.idle, agent))
                idle_actions = self._evaluate("idle", get_idle_action, states)
                is_legal = index.encode(idle_actions)[:, None] == np.arange(index.count)
            elif agent in masks:
                is_legal = index.multiply_components(np.asarray(masks[agent], bool))
                is_legal = is_legal | ~is_legal.any(axis=1, keepdims=True)
            else:
                is_legal = np.ones((count_envs(states), index.count), bool)
            legal_actions[agent] = is_legal
        return legal_actions

    def get_signals(self, states: State) -> tuple[dict[str, dict[str, Array]], Array | bool]:
        def read(states: State) -> dict[str, Any]:
            return {"signals": self._world.signals(states), "over": self._world.over(states)}

        read_traced = partial(self._state_key.call_on_successors, read)
        outputs = self._evaluate("signals or over", read_traced, states)
        return outputs["signals"], outputs["over"]

    def get_snapshot(self, states: State) -> TimeStep:
        def read(states: State) -> dict[str, Any]:
            snapshot = self._world.make_time_step(states)
            fields = ("signals", "observations", "terminated", "masks", "images")
            return {field: getattr(snapshot, field) for field in fields}

        read_traced = partial(self._state_key.call_on_successors, read)
        outputs = self._evaluate("observe, signals, masks or over", read_traced, states)
        return TimeStep(**outputs, state=states)

    def _step(self, states: State, joint_actions: Array, origins: Array, rng: Any) -> State:
        actions = self.action_index.decode(joint_actions[origins])

        def step(states: State) -> State:
            return self._world.step(states, self._world.add_idle_actions(actions, states), rng)

        return self._state_key.call_step(step, take_states(states, origins))

    def _evaluate(self, method: str, function: Callable[[State], Any], states: State) -> Any:
        """Return `function(states)`, and check that it is deterministic."""
        result = self._detector.call(method, partial(function, states))
        self._detector.check_repeatable(
            method,
            result,
            lambda indices: function(take_states(states, indices)),
            count_envs(states),
        )
        return result

    def _normalize_states(self, states: State) -> State:
        """Give the arrays a fixed order and fixed dtypes, so that states compare bytewise."""
        if not self._dtypes:
            self._dtypes = {name: values.dtype for name, values in states.items()}
            self._state_key = StateKey(self._world, states)
        if names := sorted(states.keys() ^ self._dtypes.keys()):
            raise UnsearchableError(
                f"the arrays {names} are in some of the world's states and not in others",
                "Return the same arrays from reset and from every step.",
            )
        dtypes = {name: np.result_type(dtype, states[name]) for name, dtype in self._dtypes.items()}
        if dtypes != self._dtypes:  # reset may return integers where step returns floats
            self._dtypes = dtypes
            raise ModelRefinedError
        return {name: states[name].astype(dtype, copy=False) for name, dtype in dtypes.items()}
