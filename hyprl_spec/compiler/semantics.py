"""Build the circuit for a specification's verdict, robustness and automaton state."""

from collections import defaultdict
from collections.abc import Mapping

from ..language.errors import SourceSpan
from ..language.traversal import fold, walk
from ..language.type_check import check_types
from .automaton import Automaton
from .automaton_run import AutomatonRun, Verdict
from .circuit import Circuit, Wire
from .features import ObservationFeature, build_automaton_features
from .garbage_collection import pause_garbage_collection
from .normal_form import Formula, collect_traces, get_subformulas
from .signals import SignalTypes
from .terms import StepValue, TermBuilder
from .translation import TranslatedSpec


class Semantics:
    """A specification bound to signals of known types, as wires of one circuit.

    With `skip_violations`, if a step after step 0 makes the body unsatisfiable, the violated
    automata keep their previous state. `is_violation_skipped` is true at such a step.
    """

    @pause_garbage_collection()
    def __init__(
        self, spec: TranslatedSpec, types: SignalTypes, skip_violations: bool = False
    ) -> None:
        self.types = check_types(
            spec.clause_trees.values(), lambda signal: types[signal.trace.name, signal.name]
        )
        self.spec = spec
        self.circuit = Circuit()
        self.terms = TermBuilder(self.circuit, spec.signals, types)
        self._step_values: dict[Formula, StepValue] = {}
        self._runs: dict[Formula, AutomatonRun] = {}
        self._add_runs(spec.automata)
        self._build_clause_verdicts()
        #: The clause verdicts before this step's violation is skipped.
        self.clauses_before_skip = self.clauses
        self.is_violation_skipped = self.circuit.false
        if skip_violations:
            is_violated = (self.circuit.step > 0) & ~self.body.is_satisfiable
            for formula, run in self._runs.items():
                run.freeze_state(is_violated & ~self._verdicts[formula].is_satisfiable)
            self._build_clause_verdicts()
            self.is_violation_skipped = is_violated & self.body.is_satisfiable

    def build_truth(self, formula: Formula) -> Wire:
        """Return whether `formula`, which has no future operator, holds at this step."""
        return self._get_step_value(formula).truth

    def build_robustness(self, formula: Formula) -> Wire:
        """Return the robustness at this step of `formula`, which has no future operator."""
        return self._get_step_value(formula).robustness

    def build_verdict(self, formula: Formula, span: SourceSpan | None = None) -> Verdict:
        """Return the verdict of `formula` at step 0.

        A formula that is not part of the body needs a `span`, for errors in building its automata.
        """
        if span:
            self._add_runs(self.spec.build_automata(formula, span))
        return fold(
            formula, self.spec.get_junction_operands, self._combine_verdicts, self._verdicts
        )

    def is_falsifiable(self, formula: Formula) -> bool:
        """Return whether a part of the body can hold on a prefix and fail on an extension."""
        leaves = walk(formula, self.spec.get_junction_operands)
        return any(self._runs[leaf].is_falsifiable for leaf in leaves if leaf in self._runs)

    def build_state_features(self) -> list[ObservationFeature]:
        """Return the automaton and past-operator state bits, which fix all later verdicts."""
        bits = {formula: self._runs[formula].build_state_bits() for formula in self.spec.automata}
        history_dependent = self._find_history_dependent_automata()
        for node in self.spec.past_nodes:
            past_bits = self.terms.past_state_bits.get(node, [])
            # Wrap the key: a clause that is only this operator has an automaton under it.
            key = self.spec.formulas.make_formula("and", (self.spec.formulas.normalize(node),))
            bits[key] = [bit for bit in past_bits if not bit.is_infinite]
            history_dependent.add(key)
        return build_automaton_features(bits, history_dependent, self.spec.groups)

    def _find_history_dependent_automata(self) -> set[Formula]:
        """Return the automata that give the body several undecided states at one step.

        Those are automata with several such states, temporal alternatives, and goals on the same
        traces, any of which may have been reached already.
        """
        history_dependent = {
            formula for formula, run in self._runs.items() if run.is_history_dependent
        }
        goals_by_traces: defaultdict[frozenset[str], set[Formula]] = defaultdict(set)
        for conjunct in self.spec.conjuncts:
            subformulas = walk(conjunct, self.spec.get_junction_operands)
            automata = [formula for formula in subformulas if formula in self._runs]
            if sum(automaton.temporal for automaton in automata) > 1:
                history_dependent.update(automata)
            elif conjunct.kind == "until" and conjunct.strong:
                goals_by_traces[collect_traces(conjunct)].add(conjunct)
        return history_dependent.union(
            *(goals for goals in goals_by_traces.values() if len(goals) > 1)
        )

    def _add_runs(self, automata: Mapping[Formula, Automaton]) -> None:
        for formula, automaton in automata.items():
            if formula not in self._runs:
                self._runs[formula] = AutomatonRun(
                    automaton, self.circuit, self.build_truth, self.build_robustness
                )

    def _build_clause_verdicts(self) -> None:
        self._verdicts: dict[Formula, Verdict] = {}
        self.clauses = {
            name: self.build_verdict(formula) for name, formula in self.spec.clause_formulas.items()
        }
        self.body = Verdict(*map(self.circuit.all, zip(*self.clauses.values(), strict=True)))

    def _combine_verdicts(self, formula: Formula, children: list[Verdict]) -> Verdict:
        if not children:
            return self._runs[formula].build_verdict()
        join = self.circuit.all if formula.kind == "and" else self.circuit.any
        return Verdict(*map(join, zip(*children, strict=True)))

    def _get_step_value(self, formula: Formula) -> StepValue:
        if formula in self._step_values:
            return self._step_values[formula]
        return fold(formula, get_subformulas, self._combine_step_values, self._step_values)

    def _combine_step_values(self, formula: Formula, children: list[StepValue]) -> StepValue:
        if formula.atom:
            step_value = self.terms.build_atom(formula.atom)
            if formula.negated:
                return StepValue(~step_value.truth, -step_value.robustness)
            return step_value
        join = self.circuit.all if formula.kind == "and" else self.circuit.any
        return StepValue(
            join(child.truth for child in children), join(child.robustness for child in children)
        )
