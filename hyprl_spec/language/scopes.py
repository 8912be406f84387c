"""Name resolution, and the dependency order of `let` definitions."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from .errors import SpecError, suggest_name
from .normalization import normalize_text
from .syntax import (
    Call,
    Comprehension,
    Document,
    Groups,
    Let,
    Name,
    Node,
    Quantifier,
    Signal,
    get_children,
)
from .traversal import walk


class Scopes:
    """Resolves a name to a comprehension variable, else a parameter, else a `let` or a trace."""

    def __init__(
        self, document: Document, quantifiers: Mapping[str, Quantifier], groups: Groups
    ) -> None:
        self._quantified = [quantifier.variable for quantifier in document.prefix]
        _index_unique_names([*self._quantified, *(let.name for let in document.lets)])
        self.lets = {let.name.name: let for let in document.lets}
        #: The trace variables by normalized name. A member keeps the form that it was given in.
        self.traces = {
            normalize_text(name): quantifier.variable for name, quantifier in quantifiers.items()
        }
        self._groups = groups
        #: The declaration of each use of a parameter or a comprehension variable.
        self.locals: dict[Node, Name] = {}
        uses = {
            name: self._resolve_names(let.body, let.parameters) for name, let in self.lets.items()
        }
        self._resolve_names(document.body, ())
        try:
            self.sorted_lets = [self.lets[name] for name in TopologicalSorter(uses).static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"circular let: {' uses '.join(cycle)}. Define it without itself."
            raise SpecError(message, uses[cycle[0]][cycle[1]].span) from None

    def parse_suffixed_signal(self, name: Name) -> Signal | None:
        """Return `p[x]` for RVHyper's `p_x`, or None if no suffix is a trace variable."""
        for index, character in enumerate(name.name):
            if index and character == "_" and (trace := self.traces.get(name.name[index + 1 :])):
                return Signal(name.span, name.name[:index], trace)
        return None

    def make_unknown_name_error(self, name: Name) -> SpecError:
        """Return the error for an undeclared name that is used as a term or a formula."""
        if name.name in self._groups:
            return self.make_unbound_trace_error(name)
        example = "r" if self._groups else self._quantified[0].name
        hint = f"{suggest_name(name.name, self.lets)} " if self.lets else ""
        remedy = f"A signal needs its trace, as in '{name.name}[{example}]'."
        return SpecError(f"unknown name '{name.name}'. {hint}{remedy}", name.span)

    def make_unbound_trace_error(self, trace: Name) -> SpecError:
        """Return the error for a name that is used as a trace variable but is not one."""
        name = trace.name
        if name in self._groups:
            message = f"'{name}' is a group. Range over it, as in 'all(... for r in {name})'."
        elif name in self.lets:
            message = f"'{name}' is a let, where a trace is needed. A component is '(v)[i]'."
        else:
            message = f"no quantifier binds '{name}'. {suggest_name(name, self.traces)}"
        return SpecError(message, trace.span)

    def _resolve_names(self, root: Node, parameters: tuple[Name, ...]) -> dict[str, Node]:
        """Record the local names under `root`, and return one use of each `let` in it."""
        nodes = walk(root, _get_children_and_names)
        for node in nodes:
            if isinstance(node, Comprehension):
                for loop in node.ranges:
                    self._validate_group(loop.group)
                variables = [variable for loop in node.ranges for variable in loop.variables]
                self._declare_locals(variables, walk(node, _get_children_and_names))
        self._declare_locals(parameters, nodes)

        uses: dict[str, Node] = {}
        for node in nodes:
            if isinstance(node, Call):
                self._validate_argument_count(self.lets[node.operator], node, len(node.operands))
                uses[node.operator] = node
            elif isinstance(node, Name) and node not in self.locals and node.name in self.lets:
                self._validate_argument_count(self.lets[node.name], node, 0)
                uses[node.name] = node
        return uses

    def _declare_locals(self, declarations: Iterable[Name], nodes: list[Node]) -> None:
        by_name = _index_unique_names(declarations)
        if not by_name:
            return
        for node in nodes:
            if isinstance(node, Name) and node.name in by_name:
                self.locals.setdefault(node, by_name[node.name])

    def _validate_group(self, group: Name) -> None:
        name = group.name
        if name in self._groups:
            return
        if any(variable.name == name for variable in self._quantified):
            remedy = f"Give its members, as in groups={{'{name}': [...]}} or --group {name}=a,b."
        else:
            choices = f"{suggest_name(name, self._groups)} " if self._groups else ""
            remedy = f"{choices}A quantifier must bind it, as in 'forall {name}.'"
        raise SpecError(f"unknown group '{name}'. {remedy}", group.span)

    @staticmethod
    def _validate_argument_count(let: Let, use: Node, argument_count: int) -> None:
        expected_count = len(let.parameters)
        if argument_count != expected_count:
            names = ", ".join(parameter.name for parameter in let.parameters)
            noun = "argument" if expected_count == 1 else "arguments"
            raise SpecError(
                f"'{let.name.name}' takes {expected_count} {noun} ({names}), not {argument_count}.",
                use.span,
            )


def _index_unique_names(names: Iterable[Name]) -> dict[str, Name]:
    declarations: dict[str, Name] = {}
    for name in names:
        earlier = declarations.setdefault(name.name, name)
        if earlier is not name:
            message = f"'{name.name}' is also declared on line {earlier.span.line}. Rename one."
            raise SpecError(message, name.span)
    return declarations


def _get_children_and_names(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Signal):
        return (node.trace,)
    return get_children(node) + (node.distinct if isinstance(node, Comprehension) else ())
