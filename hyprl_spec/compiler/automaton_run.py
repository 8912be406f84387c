"""The run of an automaton as circuit wires: its active states and its verdict at each step."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .automaton import DONE, Automaton, State
from .circuit import Circuit, Wire
from .normal_form import Formula

GuardEvaluator = Callable[[Formula], Wire]


class Verdict(NamedTuple):
    """A formula's value on the current prefix.

    `is_good_prefix`: every continuation satisfies the formula. `is_satisfiable`: some continuation
    may satisfy it, so the prefix is not a bad prefix.
    """

    satisfied: Wire
    robustness: Wire
    is_good_prefix: Wire
    is_satisfiable: Wire

    @property
    def settled(self) -> Wire:
        return self.is_good_prefix | ~self.is_satisfiable


class AutomatonRun:
    def __init__(
        self,
        automaton: Automaton,
        circuit: Circuit,
        truth: GuardEvaluator,
        robustness: GuardEvaluator,
    ) -> None:
        self._automaton, self._circuit = automaton, circuit
        self._active = _StateWeights(automaton, circuit, truth)
        self._weights = _StateWeights(automaton, circuit, robustness)
        self._coreachable_states, self._universal_states = _classify_states(automaton, truth)

    @property
    def is_falsifiable(self) -> bool:
        """Whether the formula can hold on a prefix and fail on an extension of it."""
        states = [
            state
            for state, bit in self._active.next_weights.items()
            if not bit.is_constant(-math.inf)
        ]
        if self._automaton.negated:
            return any(state.strong and state in self._coreachable_states for state in states)
        return any(not state.strong and state not in self._universal_states for state in states)

    @property
    def is_history_dependent(self) -> bool:
        """Whether the step count alone does not determine the state of an undecided run."""
        transitions = self._automaton.transitions
        undecided = self._coreachable_states - self._universal_states
        state, visited = next(iter(transitions)), set[State]()
        while state not in visited:
            visited.add(state)
            successors = undecided.intersection(transitions[state])
            if len(successors) != 1:
                return bool(successors)
            (state,) = successors
        return False

    def build_verdict(self) -> Verdict:
        any_of, active = self._circuit.any, self._active.next_weights.items()
        satisfied = any_of(bit for state, bit in active if not state.strong)
        robustness = any_of(
            weight for state, weight in self._weights.next_weights.items() if not state.strong
        )
        is_good_prefix = any_of(bit for state, bit in active if state in self._universal_states)
        is_satisfiable = any_of(bit for state, bit in active if state in self._coreachable_states)
        if self._automaton.negated:
            return Verdict(~satisfied, -robustness, ~is_satisfiable, ~is_good_prefix)
        return Verdict(satisfied, robustness, is_good_prefix, is_satisfiable)

    def build_state_bits(self) -> list[Wire]:
        # Mask the other states once DONE is active: they no longer affect the verdict.
        is_pending = ~self._active.next_weights.get(DONE, self._circuit.false)
        return [
            bit if state == DONE else bit & is_pending
            for state, bit in self._active.next_weights.items()
            if not bit.is_infinite
        ]

    def freeze_state(self, condition: Wire) -> None:
        """Keep the previous state at steps where `condition` holds. It must be false at step 0."""
        self._active.freeze_state(condition)
        self._weights.freeze_state(condition)


class _StateWeights:
    """The weight of each state after this step, with guards evaluated by `evaluate_guard`."""

    def __init__(
        self, automaton: Automaton, circuit: Circuit, evaluate_guard: GuardEvaluator
    ) -> None:
        start = next(iter(automaton.transitions))
        self_loop = automaton.transitions[start].get(start)
        is_start_always_active = self_loop is not None and evaluate_guard(self_loop).is_constant(
            math.inf
        )
        self.next_weights = dict.fromkeys(automaton.transitions, circuit.false)
        self._registers: dict[State, Wire] = {}
        for state, transitions in automaton.transitions.items():
            if state == start and is_start_always_active:
                weight = circuit.true
            else:
                initial = math.inf if state == start else -math.inf
                weight = self._registers[state] = circuit.add_register(initial)
            for target, guard in transitions.items():
                self.next_weights[target] |= weight & evaluate_guard(guard)
        for state, register in self._registers.items():
            register.next = self.next_weights[state]

    def freeze_state(self, condition: Wire) -> None:
        for state, register in self._registers.items():
            if not self.next_weights[state].is_infinite:
                self.next_weights[state] = register.next = condition.select(
                    register, self.next_weights[state]
                )


def _classify_states(
    automaton: Automaton, evaluate_guard: GuardEvaluator
) -> tuple[set[State], set[State]]:
    """Return the states with some accepted continuation, and those with only accepted ones."""
    predecessors: dict[State, list[State]] = {state: [] for state in automaton.transitions}
    unconditional_predecessors: dict[State, list[State]] = {
        state: [] for state in automaton.transitions
    }
    for state, transitions in automaton.transitions.items():
        for target, guard in transitions.items():
            truth = evaluate_guard(guard)
            if not truth.is_constant(-math.inf):
                predecessors[target].append(state)
            if truth.is_constant(math.inf) and not state.strong:
                unconditional_predecessors[target].append(state)

    coreachable_states = {state for state in automaton.transitions if not state.strong}
    stack = list(coreachable_states)
    while stack:
        new_states = set(predecessors[stack.pop()]) - coreachable_states
        coreachable_states |= new_states
        stack.extend(new_states)

    successor_counts = dict.fromkeys(automaton.transitions, 0)
    for sources in unconditional_predecessors.values():
        for state in sources:
            successor_counts[state] += 1
    stack = [state for state, count in successor_counts.items() if not count]
    while stack:
        for state in unconditional_predecessors[stack.pop()]:
            successor_counts[state] -= 1
            if not successor_counts[state]:
                stack.append(state)
    return coreachable_states, {state for state, count in successor_counts.items() if count}
