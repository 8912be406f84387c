"""HyperLTL over finite traces: parse a formula, monitor it, and turn it into a team reward."""

from .language.errors import SpecError, TraceError, escape_control_chars, suggest_name
from .language.lint import Trap
from .language.normalization import find_key, normalize_text
from .spec import Spec, SpecLike, as_spec, load, outline, parse

__all__ = [
    "Spec",
    "SpecError",
    "SpecLike",
    "TraceError",
    "Trap",
    "as_spec",
    "escape_control_chars",
    "find_key",
    "load",
    "normalize_text",
    "outline",
    "parse",
    "suggest_name",
]
