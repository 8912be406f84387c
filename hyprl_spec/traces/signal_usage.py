"""Infer the type of each column from how the formula uses its signal."""

from ..language.checked_spec import CheckedSpec
from ..language.syntax import FORMULA_OPERATORS, Node, Signal, Text, get_operands, get_operator


class SignalUsage:
    def __init__(self, spec: CheckedSpec) -> None:
        #: The (variable, signal) pairs used as formulas, whose 0 and 1 are Booleans.
        self.boolean_signals: set[tuple[str, str]] = set()
        #: The signals that are compared with a text literal.
        self.text_signals: set[str] = set()
        numeric_signals: set[str] = set()
        for root in spec.clause_trees.values():
            self._mark_boolean(root)
        for node in spec.nodes:
            operator, operands = get_operator(node), get_operands(node)
            names = {operand.name for operand in operands if isinstance(operand, Signal)}
            if operator in FORMULA_OPERATORS:
                for operand in operands:
                    self._mark_boolean(operand)
            if any(isinstance(operand, Text) for operand in operands):
                self.text_signals |= names
            elif operator not in ("==", "!=") or not all(
                isinstance(operand, Signal) for operand in operands
            ):
                numeric_signals |= names
        #: The signals compared only with other signals, which may be text or numbers.
        self.untyped_signals = (
            {signal.name for signal in spec.signals} - numeric_signals - self.text_signals
        )
        self.untyped_signals -= {name for _, name in self.boolean_signals}

    def _mark_boolean(self, node: Node) -> None:
        node = get_operands(node)[0] if get_operator(node) == "index" else node
        if isinstance(node, Signal):
            self.boolean_signals.add((node.trace.name, node.name))
