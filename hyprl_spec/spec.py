"""A parsed, checked and compiled specification."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .compiler.normal_form import collect_traces
from .compiler.signals import Signals
from .compiler.translation import TranslatedSpec
from .language.errors import SpecError
from .language.explanation import format_explanation
from .language.formatting import format_formula
from .language.lint import Trap, find_traps
from .language.normalization import find_key
from .language.syntax import Groups, list_conjunct_nodes

# The monitor is imported on first use: it loads Numba, which parsing and explaining do not need.
if TYPE_CHECKING:
    from .compiler.monitor import EvaluationResult, Monitor, TraceEvaluator
    from .traces.checking import CheckResult, ProgressCallback
    from .traces.files import Traces


class Spec(TranslatedSpec):
    """A HyperLTL formula. Create it with `parse` or `load`."""

    def __init__(
        self, text: str, name: str = "", groups: Groups | None = None, outline: bool = False
    ) -> None:
        super().__init__(text, name, {} if groups is None else groups, outline)
        self._evaluators: dict[object, TraceEvaluator] = {}

    def monitor(self, batch: int = 1) -> "Monitor":
        from .compiler.monitor import Monitor

        return Monitor(self.with_groups({}), batch)

    def evaluate(self, traces: Signals, *, cut: bool = False) -> "EvaluationResult":
        """Evaluate one trace per variable, given as `{variable: {signal: values by step}}`.

        A shorter trace is padded with its last step. With `cut`, all are truncated to the shortest.
        """
        from .compiler.monitor import evaluate

        return evaluate(self.with_groups({}), traces, cut, self._evaluators)

    def check(
        self, traces: "Traces", on_progress: "ProgressCallback | None" = None, *, cut: bool = False
    ) -> "CheckResult":
        """Check recorded sets of traces: a CSV or JSON Lines file, or its rows as dicts."""
        from .traces.checking import check_sets
        from .traces.sets import infer_group_members, read_trace_sets

        spec = self
        if self.unresolved_groups:  # the traces are then read twice
            traces = traces if isinstance(traces, str | os.PathLike) else list(traces)
            spec = self.with_groups(infer_group_members(self, traces))
        return check_sets(spec, read_trace_sets(spec, traces), on_progress, cut=cut)

    def project_onto(self, variable: str) -> "Spec":
        """Return a formula of the conjuncts that refer to no trace other than `variable`."""
        variable = find_key(self._quantifier_by_variable, variable) or variable
        conjuncts = [
            format_formula(conjunct)
            for clause in self.clause_trees.values()
            for conjunct in list_conjunct_nodes(clause, split_aggregates=True)
            if collect_traces(self.formulas.normalize(conjunct)) <= {variable}
        ]
        return Spec(f"forall {variable}. {' & '.join(conjuncts) or 'true'}")

    def traps(self, horizon: int | None = None) -> list[Trap]:
        """Return warnings about unexpected finite-trace semantics, as in `G F p`."""
        return find_traps(self.document, horizon)

    def explain(self, horizon: int | None = None) -> str:
        return format_explanation(self, horizon)

    def with_groups(self, groups: Groups) -> "Spec":
        """Return this formula with the members in `groups`. Other groups keep their members."""
        names = [quantifier.variable.name for quantifier in self.document.prefix]
        keys = {name: find_key(groups, name) for name in names}
        requested = {name: groups[key] for name, key in keys.items() if key is not None}
        is_unchanged = all(
            self.groups.get(name) == tuple(members) for name, members in requested.items()
        )
        if is_unchanged and not self.unresolved_groups:
            return self
        return Spec(self.text, self.name, self._get_resolved_groups() | requested)

    def _get_resolved_groups(self) -> dict[str, tuple[str, ...]]:
        return {
            name: members
            for name, members in self.groups.items()
            if name not in self.unresolved_groups
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (
            self.text,
            self.name,
            self._get_resolved_groups(),
            bool(self.unresolved_groups),
        )

    def __repr__(self) -> str:
        names = ", ".join(quantifier.variable.name for quantifier in self.document.prefix)
        return f"<Spec over {names}: {len(self.clauses)} clauses>"


SpecLike = Spec | str | os.PathLike[str]


def parse(text: str, groups: Groups | None = None) -> Spec:
    """Compile a formula's text, or raise `SpecError`. `groups` gives each group's members."""
    return Spec(text, "", groups)


def outline(text: str, groups: Groups | None = None) -> Spec:
    """Like `parse`, but a group without members gets placeholders until `with_groups` binds it."""
    return Spec(text, "", groups, outline=True)


def load(path: str | os.PathLike[str], groups: Groups | None = None) -> Spec:
    """Compile a `.hltl` file, or raise `SpecError`."""
    return Spec(_read_formula_file(path), os.fspath(path), groups)


def as_spec(spec: SpecLike, groups: Groups | None = None, *, outline: bool = False) -> Spec:
    """Convert a `Spec`, a formula's text or a file path to a `Spec` that is bound to `groups`.

    With `outline`, a group without members gets placeholders.
    """
    if isinstance(spec, Spec):
        return spec if outline and not groups else spec.with_groups(groups or {})
    looks_like_text = isinstance(spec, str) and re.search(r"[\[\n∀∃]|(?i:forall|exists)\s", spec)
    if looks_like_text and not os.path.isfile(spec):
        text, name = str(spec), ""
    else:
        text, name = _read_formula_file(spec), os.fspath(spec)
    if groups and not all(isinstance(members, list | tuple) for members in groups.values()):
        return Spec(text, name, groups, outline)
    group_items = tuple((group, tuple(members)) for group, members in (groups or {}).items())
    return _compile_cached(text, name, group_items, outline)


@lru_cache(maxsize=4)  # every sub-env compiles the same formula
def _compile_cached(
    text: str, name: str, group_items: tuple[tuple[str, tuple[str, ...]], ...], outline: bool
) -> Spec:
    return Spec(text, name, dict(group_items), outline)


def _read_formula_file(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SpecError(f"cannot read the formula file {path}: {error.strerror}.") from None
