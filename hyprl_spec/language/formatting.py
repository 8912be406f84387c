"""Format a syntax tree as text."""

from .syntax import (
    FUNCTIONS,
    Apply,
    Boolean,
    Call,
    Comprehension,
    Name,
    Node,
    Number,
    Signal,
    Text,
    get_children,
)
from .traversal import fold


def format_formula(root: Node) -> str:
    """Return fully parenthesized text that parses to the same tree."""
    return fold(root, get_children, _format_node)


def _format_node(node: Node, texts: list[str]) -> str:
    match node:
        case Number(value=value):
            return repr(value).removesuffix(".0")
        case Boolean(value=truth):
            return str(truth).lower()
        case Text(value=text):
            return f"'{text}'" if '"' in text else f'"{text}"'
        case Name(name=name):
            return name
        case Signal(name=name, trace=trace):
            return f"{name}[{trace.name}]"
        case Comprehension(operator=operator, ranges=ranges, distinct=distinct):
            for loop in ranges:
                variables = ", ".join(variable.name for variable in loop.variables)
                texts += ["for", variables, "in", loop.group.name]
            if distinct:
                texts += ["if", " != ".join(side.name for side in distinct)]
            return f"{operator}({' '.join(texts)})"
    assert isinstance(node, Apply)
    operator, operands = node.operator, texts[: len(node.operands)]
    if isinstance(node, Call) or operator in FUNCTIONS:
        return f"{operator}({', '.join(operands)})"
    if operator == "tuple":
        return f"({', '.join(operands)})"
    if operator == "negate":
        return f"(-{operands[0]})"
    if operator == "index":
        is_ambiguous = all(isinstance(operand, Name) for operand in node.operands)
        return f"({operands[0]})[{operands[1]}]" if is_ambiguous else "{}[{}]".format(*operands)
    if node.bounds:
        operator += f"[{','.join(texts[len(operands) :])}]"
    if len(operands) == 1 and operator not in ("&", "|"):
        return f"({operator} {operands[0]})"
    return f"({f' {operator} '.join(operands)})"
