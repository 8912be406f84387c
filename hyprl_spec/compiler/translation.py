"""A checked formula, translated to negation normal form and to automata."""

from functools import cached_property

from ..language.checked_spec import CheckedSpec
from ..language.errors import SourceSpan, SpecError
from ..language.syntax import PAST_OPERATORS, Apply, Groups, get_window
from ..language.traversal import walk
from .automaton import Automaton, AutomatonBuilder
from .garbage_collection import pause_garbage_collection
from .normal_form import Formula, FormulaFactory, split_conjuncts

MAX_PAST_STEPS = 200_000  # over all past operators: each step of a window is a register


class TranslatedSpec(CheckedSpec):
    @pause_garbage_collection()
    def __init__(self, text: str, name: str, groups: Groups, outline: bool) -> None:
        super().__init__(text, name, groups, outline)
        #: The past operators, innermost first.
        self.past_nodes = [
            node
            for node in self.nodes
            if isinstance(node, Apply) and node.operator in PAST_OPERATORS
        ]
        self._validate_past_windows()
        self.formulas = FormulaFactory(distribute=bool(self.groups))
        self.clause_formulas = {
            name: self.formulas.normalize(tree) for name, tree in self.clause_trees.items()
        }
        self._builder = AutomatonBuilder(self.formulas)
        self.automata: dict[Formula, Automaton] = {}
        for name, clause in self.clause_formulas.items():
            self.automata |= self.build_automata(clause, self.document.clauses[name].span)

    @cached_property
    def body_formula(self) -> Formula:
        return self.formulas.make_junction("and", self.clause_formulas.values())

    @cached_property
    def conjuncts(self) -> list[Formula]:
        """The body's conjuncts. A conjunction without a future operator is not split."""
        return split_conjuncts(self.clause_formulas.values(), temporal_only=True)

    def build_automata(self, root: Formula, span: SourceSpan) -> dict[Formula, Automaton]:
        return {
            formula: self._builder.build(formula, span)
            for formula in walk(root, self.get_junction_operands)
            if not self.get_junction_operands(formula)
        }

    @staticmethod
    def get_junction_operands(formula: Formula) -> tuple[Formula, ...]:
        """Return the operands of a temporal junction, or () for a formula that has an automaton.

        Junctions are not compiled to automata, so n clauses cost O(n) states and not O(2^n).
        """
        return formula.children if formula.is_junction and formula.temporal else ()

    def _validate_past_windows(self) -> None:
        total_steps = 0
        for node in self.past_nodes:
            total_steps += (get_window(node) or (0, 0))[1]
            if total_steps > MAX_PAST_STEPS:
                message = f"the past windows exceed the limit of {MAX_PAST_STEPS:,} steps in total."
                raise SpecError(f"{message} Shorten the bounds.", node.span)
