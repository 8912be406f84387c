"""The text of `hyprl explain`: a specification as it was parsed."""

from .checked_spec import CheckedSpec
from .errors import escape_control_chars, format_names
from .formatting import format_formula
from .lint import Trap, find_traps
from .quantifiers import skolemize
from .syntax import Document, Let


def format_explanation(spec: CheckedSpec, horizon: int | None) -> str:
    document = spec.document
    visible_traces = skolemize(document.prefix)  # a group is not expanded here
    prefix = " ".join(
        f"{quantifier.kind} {quantifier.variable.name}." for quantifier in document.prefix
    )
    body = format_formula(document.body)
    sections = {
        "Formula": [*map(_format_let, document.lets), f"{prefix} {body}"],
        "Skolem form": _format_skolem_form(document, visible_traces),
        "Groups": [_format_group(spec, name) for name in spec.groups],
        "Who sees whom": [
            _format_visibility(spec, name, others) for name, others in visible_traces.items()
        ],
        "Clauses": [f"{number}. {name}" for number, name in enumerate(spec.clauses, 1)],
        "Traps": [line for trap in find_traps(document, horizon) for line in _format_trap(trap)],
    }
    blocks = (
        [title, *map(escape_control_chars, lines)] for title, lines in sections.items() if lines
    )
    return "\n\n".join(map("\n  ".join, blocks))


def _format_skolem_form(
    document: Document, visible_traces: dict[str, tuple[str, ...]]
) -> list[str]:
    functions = {}
    for quantifier in document.prefix:
        if quantifier.kind == "exists":
            name = quantifier.variable.name
            functions[name] = f"f_{name}({', '.join(visible_traces[name])})"
    prefix = [f"exists f_{name}." for name in functions]
    prefix += [f"forall {name}." for name in visible_traces if name not in functions]
    definitions = [f"where {name} = {function}" for name, function in functions.items()]
    return [f"{' '.join(prefix)} {format_formula(document.body)}", *definitions]


def _format_group(spec: CheckedSpec, name: str) -> str:
    if name in spec.unresolved_groups:
        return f"{name}: its members come from the env, or from --group {name}=a,b"
    members = spec.groups[name]
    return f"{name}: {format_names(members)} ({len(members)} in all)"


def _format_visibility(spec: CheckedSpec, name: str, others: tuple[str, ...]) -> str:
    subject = f"each of {name}" if name in spec.groups else name
    if others:
        return f"{subject} sees itself and {', '.join(others)}"
    return f"{subject} sees only itself"


def _format_trap(trap: Trap) -> list[str]:
    sentence = trap.problem[0].upper() + trap.problem[1:]
    return [trap.clause, f"  {sentence}", f"  You may mean: {trap.meant}"]


def _format_let(let: Let) -> str:
    parameters = (
        f"({', '.join(parameter.name for parameter in let.parameters)})" if let.parameters else ""
    )
    return f"let {let.name.name}{parameters} = {format_formula(let.body)};"
