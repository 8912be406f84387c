"""Named access to a reward machine's monitor state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiler.kernel import Floats

Booleans = NDArray[np.bool_]


class RewardMachineOutput:
    """The outputs of a reward machine at one step. The first axis of each array is the episode."""

    __slots__ = ("_rows", "monitor_state")

    def __init__(self, monitor_state: Floats, rows: Mapping[str, int | slice]) -> None:
        self.monitor_state, self._rows = monitor_state, rows

    @property
    def step(self) -> NDArray[np.intp]:
        return self.get_values("step").astype(np.intp)

    @property
    def satisfied(self) -> Booleans:
        """Whether the current prefix satisfies the formula."""
        return self._get_booleans("satisfied")

    @property
    def robustness(self) -> Floats:
        robustness: Floats = self.get_values("robustness")
        return robustness + 0.0  # copies the array and normalizes -0.0

    @property
    def reward(self) -> Floats:
        """The reward of this step."""
        return self.get_values("reward")

    @property
    def progress(self) -> Floats:
        return self.get_values("progress")

    @property
    def done(self) -> Booleans:
        """Whether the episode has ended, at this step or earlier."""
        return self._get_booleans("done")

    @property
    def success(self) -> Booleans:
        """The verdict at the end of the episode."""
        return self._get_booleans("success")

    @property
    def satisfaction_step(self) -> Floats:
        """The step from which the verdict remained true."""
        return self.get_values("satisfaction_step")

    @property
    def weighted_success(self) -> Floats:
        """1 for a success and 0 for a failure.

        If the env ended a satisfying episode early and no goal was achieved, it is `step /
        horizon`.
        """
        return self.get_values("weighted_success")

    @property
    def is_violation_skipped(self) -> Booleans:
        """Whether this step violated the formula and was skipped. Requires `skip_violations`."""
        return self._get_booleans("is_violation_skipped")

    @property
    def violation_progress(self) -> Floats:
        """The increase in the negated formula's progress. Requires `violation_progress`."""
        return self.get_values("violation_progress")

    @property
    def horizon_or_env_done(self) -> Booleans:
        """Whether the horizon is reached or the env has terminated."""
        return self._get_booleans("horizon_or_env_done")

    @property
    def clauses(self) -> Booleans:
        """Episodes x clauses: whether each is satisfied."""
        return self._get_booleans("clauses")

    @property
    def violated(self) -> Booleans:
        """Episodes x clauses: whether each is conclusively false."""
        return self.settled & ~self.clauses

    @property
    def settled(self) -> Booleans:
        """Episodes x clauses: whether each verdict is conclusive."""
        return self._get_booleans("settled")

    @property
    def automaton_state(self) -> Floats:
        """Episodes x the machine's `automaton_features`, as zeros and ones."""
        return self.get_values("automaton_state")

    @property
    def state_key(self) -> Floats:
        """Episodes x bits. With the step, they determine all later verdicts and the stop rule."""
        return np.hstack([self.automaton_state, self.get_values("stop_rule_state")])

    @property
    def relative_features(self) -> Floats:
        """Episodes x the machine's `relative_features`."""
        return self.get_values("relative_features")

    @property
    def goal_robustness(self) -> Floats:
        """Episodes x goals: each goal's robustness at this step. Requires `goal_robustness`."""
        return self.get_values("goal_robustness")

    @property
    def violated_at(self) -> Floats:
        """Episodes x clauses: the first conclusively false step, or NaN. Requires `diagnose`."""
        steps = self.get_values("violated_at")
        return np.where(np.isinf(steps), np.nan, steps + 0.0)

    @property
    def clause_progress(self) -> Floats:
        """Episodes x clauses: the progress of each, in [0, 1]. Requires `diagnose`."""
        return self.get_values("clause_progress")

    @property
    def clause_robustness(self) -> Floats:
        """Episodes x clauses. Requires `diagnose`."""
        return self.get_values("clause_robustness")

    @property
    def violating_agents(self) -> Booleans:
        """Episodes x `clause_agent_pairs`: whether the agent causes the clause to fail."""
        return self._get_booleans("violating_agents")

    def get_values(self, name: str) -> NDArray[Any]:
        """Return the output called `name`, with shape (episodes,) or (episodes, wires)."""
        return self.monitor_state[self._rows[name]].T

    def _get_booleans(self, name: str) -> Booleans:
        return self.get_values(name) > 0  # true is +inf
