"""A formula that is parsed, bound to its groups, expanded and type-checked."""

from . import grammar
from .errors import SourceSpan, SpecError, suggest_name
from .expansion import expand_clauses
from .normalization import find_key
from .quantifiers import bind_groups, expand_quantifiers, make_placeholder_groups, skolemize
from .syntax import Groups, Signal
from .type_check import UNKNOWN, check_types


class CheckedSpec:
    def __init__(self, text: str, name: str, groups: Groups, outline: bool) -> None:
        self.text, self.name = text, name
        self.document = grammar.parse_document(text, name)
        prefix = self.document.prefix
        #: The groups that a quantifier binds, with their members.
        self.groups = bind_groups(prefix, groups)
        placeholders = make_placeholder_groups(self.document) if outline else {}
        #: The groups that have placeholder members, because none were given.
        self.unresolved_groups = tuple(group for group in placeholders if group not in self.groups)
        self.groups = bind_groups(prefix, placeholders | self.groups)

        self._quantifier_by_variable = expand_quantifiers(prefix, self.groups)
        self._visible_traces = skolemize(self._quantifier_by_variable.values())
        self.variables = tuple(self._quantifier_by_variable)
        self.quantifiers = tuple(
            quantifier.kind for quantifier in self._quantifier_by_variable.values()
        )

        self.clause_trees = expand_clauses(self.document, self._quantifier_by_variable, self.groups)
        self.clauses = tuple(self.clause_trees)
        #: Every node of the clauses in post-order, with the type that the text implies.
        self.nodes = check_types(self.clause_trees.values(), lambda signal: UNKNOWN)
        first_uses: dict[tuple[str, str], Signal] = {}
        for node in self.nodes:
            if isinstance(node, Signal):
                first_uses.setdefault((node.trace.name, node.name), node)
        self.signals = tuple(first_uses.values())

    def sees(self, variable: str) -> tuple[str, ...]:
        """Return the other trace variables that the policy of `variable` may depend on."""
        if (key := find_key(self._visible_traces, variable)) is None:
            raise SpecError(
                f"no quantifier binds '{variable}'. {suggest_name(variable, self._visible_traces)}"
            )
        return self._visible_traces[key]

    def get_binding_span(self, variable: str) -> SourceSpan:
        """Return the span of the quantifier that binds `variable` or its group."""
        return self._quantifier_by_variable[
            find_key(self._quantifier_by_variable, variable) or variable
        ].variable.span
