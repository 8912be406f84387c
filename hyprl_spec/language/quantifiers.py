"""Bind quantifiers to trace variables, and compute their Skolem dependencies."""

from collections.abc import Iterable, Iterator, Mapping

from .errors import SourceSpan, SpecError
from .normalization import find_key, normalize_text
from .syntax import Comprehension, Document, Groups, Name, Quantifier, Range, get_children
from .traversal import walk

MIN_PLACEHOLDER_COUNT = 2  # the smallest group that has a pair of members


def bind_groups(prefix: tuple[Quantifier, ...], groups: Groups) -> dict[str, tuple[str, ...]]:
    """Return the members of the groups that `prefix` quantifies, in quantifier order."""
    if not isinstance(groups, Mapping):
        raise SpecError(
            f"groups must map names to members, as in {{'robots': ['r0', 'r1']}}, not "
            f"{groups!r:.60}."
        )
    bound_groups = {}
    for quantifier in prefix:
        group = quantifier.variable
        key = find_key(groups, group.name)
        if key is None:
            continue
        members = groups[key]
        is_sequence = hasattr(members, "__len__") and not isinstance(members, str | set)
        if not (is_sequence and all(isinstance(member, str) for member in members)):
            message = f"the members of '{group.name}' must be a list of names, not {members!r:.60}."
            raise SpecError(message, group.span)
        if not len(members):
            raise SpecError(f"the group '{group.name}' is empty. Add a member.", group.span)
        bound_groups[group.name] = tuple(map(str, members))
    return bound_groups


def expand_quantifiers(prefix: tuple[Quantifier, ...], groups: Groups) -> dict[str, Quantifier]:
    """Return one quantifier per trace variable. A member has the span of its group."""
    quantifiers: dict[str, Quantifier] = {}
    first_spans: dict[str, SourceSpan] = {}  # by normalized name
    for quantifier in prefix:
        declared = quantifier.variable
        for name in groups.get(declared.name, [declared.name]):
            key = normalize_text(name)
            if key in first_spans:
                message = f"'{name}' is also declared on line {first_spans[key].line}."
                raise SpecError(f"{message} Bind it once, alone or in one group.", declared.span)
            first_spans[key] = declared.span
            quantifiers[name] = Quantifier(quantifier.kind, Name(declared.span, name))
    return quantifiers


def make_placeholder_groups(document: Document) -> dict[str, tuple[str, ...]]:
    """Return placeholder members for each quantified name that a comprehension ranges over."""
    quantified_names = {quantifier.variable.name for quantifier in document.prefix}
    sizes: dict[str, int] = {}
    for loop in _iterate_ranges(document):
        name = loop.group.name
        if name in quantified_names:
            sizes[name] = max(sizes.get(name, MIN_PLACEHOLDER_COUNT), len(loop.variables))
    return {name: tuple(f"{name}#{index}" for index in range(size)) for name, size in sizes.items()}


def skolemize(prefix: Iterable[Quantifier]) -> dict[str, tuple[str, ...]]:
    """Return the other traces that each variable's policy may depend on.

    An `exists` variable depends on the `forall` variables before it, and a `forall` on none.
    """
    universal_variables: list[str] = []
    visible_traces = {}
    for quantifier in prefix:
        name = quantifier.variable.name
        visible_traces[name] = tuple(universal_variables) if quantifier.kind == "exists" else ()
        if quantifier.kind == "forall":
            universal_variables.append(name)
    return visible_traces


def _iterate_ranges(document: Document) -> Iterator[Range]:
    for root in (*(let.body for let in document.lets), document.body):
        for node in walk(root, get_children):
            if isinstance(node, Comprehension):
                yield from node.ranges
