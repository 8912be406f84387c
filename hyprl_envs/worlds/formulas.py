"""Formats the built-in worlds' formulas as readable source text."""

from collections.abc import Mapping, Sequence

# `let` definitions that several grid worlds share.
AT_DEFINITION = {"at(r, cell)": "dist(pos[r], cell) < 1"}
SWAPPED_DEFINITION = {"swapped(r, s)": "dist(pos[r], prev[s]) + dist(pos[s], prev[r]) < 1"}
MAX_LINE_LENGTH = 80


def format_formula(
    quantifiers: str,
    clauses: Mapping[str, Sequence[str]],
    definitions: Mapping[str, str] | None = None,
) -> str:
    """Return a formula with one `let` per definition and per clause.

    `clauses` maps each name to its conjuncts. A long clause gets one line per conjunct.
    """
    lines = [f"let {name} = {body};" for name, body in (definitions or {}).items()]
    for name, conjuncts in clauses.items():
        line = f"let {name} = {' & '.join(conjuncts) or 'true'};"
        if len(line) > MAX_LINE_LENGTH:
            indent = " " * len(f"let {name} ")
            body = f"\n{indent}& ".join(conjuncts)
            line = f"let {name} = {body};"
        lines.append(line)
    return "\n".join([*lines, "", f"{quantifiers} {' & '.join(clauses)}", ""])
