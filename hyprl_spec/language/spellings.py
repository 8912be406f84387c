"""Keywords and operator spellings, mapped to their canonical forms, and token patterns."""

import re
from collections.abc import Iterable

PREFIX_SPELLINGS = {
    "!": "! ~ ¬ not",
    "X": "X ○ ◯ next",
    "WX": "WX",
    "F": "F ◇ ◊ ♢ ⋄ <> eventually finally",
    "G": "G □ ◻ ☐ [] always globally",
    "Y": "Y previous yesterday",
    "O": "O once",
    "H": "H historically",
    "negate": "- − –",
}
INFIX_SPELLINGS = {
    "->": "-> => → ⇒ ⟹ implies",
    "<->": "<-> <=> ↔ ⇔ ⟺ iff",
    "xor": "⊕ xor",
    "|": "| || \\/ ∨ or",
    "&": "& && /\\ ∧ and",
    "U": "U until",
    "R": "R release",
    "W": "W unless",
    "S": "S since",
    "<": "<",
    "<=": "<= ≤ ⩽",
    ">": ">",
    ">=": ">= ≥ ⩾",
    "==": "== =",
    "!=": "!= !== ≠",
    "+": "+",
    "-": "- − –",
    "*": "* ×",
    "/": "/",
    "^": "^ **",
}
PREFIX = {
    word: canonical for canonical, words in PREFIX_SPELLINGS.items() for word in words.split()
}
INFIX = {word: canonical for canonical, words in INFIX_SPELLINGS.items() for word in words.split()}
BOUNDED = ("F", "G", "U", "O", "H", "S")


def build_alternation(texts: Iterable[str]) -> str:
    """Return a regular expression that matches the longest of `texts`."""
    return f"(?:{'|'.join(map(re.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})"


def _build_operator_pattern(spellings: dict[str, str], letters: str) -> str:
    words = build_alternation(word for word in spellings if word.islower())
    symbols = build_alternation(word for word in spellings if not word.isalpha())
    return rf"(?:(?:(?i:{words})|{letters})\b|{symbols})"


NAME = r"[^\W\d]\w*"
NAMES = rf"{NAME}(?:\s*,\s*{NAME})*"
DOTTED_NAME = r"[^\W\d][\w.]*"
HYPHENATED_NAME = rf"{DOTTED_NAME}(?:-[\w.]+)*"  # as NuSMV names its variables
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
TEXT = r"""(?:"[^"\n]*"|'[^'\n]*')"""
BOUNDS = r"(?:\s*\[\s*(?P<first>[-\w.]+)\s*[,:]\s*(?P<last>[-\w.]+)\s*\])?"
PREFIX_OPERATOR = _build_operator_pattern(PREFIX, "(?:WX|[XFGYOH])+")
INFIX_OPERATOR = _build_operator_pattern(INFIX, "[URWS]")
# A `let` cannot have these names. It may shadow any other keyword.
RESERVED = r"(?:(?:WX|[XFG])+|[URW]|let|(?i:forall|exists|true|false))\b"

# Hints for a syntax error, by a pattern that matches at or just before its position.
HINTS = {
    r"\[": "A signal is written 'name[trace]', a component 'name[trace][0]', and bounds "
    "'F[first,last]'.",
    r"(?i:forall|exists)\b|[∀∃]": "End each 'let' with ';', and put quantifiers before the body.",
    r"let\b": "End each 'let' with ';', and put them all before the quantifiers.",
    r"(?:for|if|in)\b": "Bind a group with 'forall robots.', and range over it with "
    "'all(... for r in robots)'. That may end with 'if r != s'.",
    rf"[AE]\s+{NAME}\s*\.": "Quantifiers over trajectories or propositions ('A t.', 'E t.') are "
    "not supported: traces are synchronous, and only 'forall' and 'exists' bind them.",
    r"M\b": "Strong release is not supported. Write 'p M q' as 'q U (p & q)'.",
    r"T\b": "Trigger is not supported. Write 'p T q' as '!(!p S !q)'.",
    r"V\b": "Release is written 'R'.",
    r"Z\b": "Weak yesterday is not supported. Write 'Z p' as '!Y !p'.",
    r"%|mod\b": "The remainder ('mod') is not supported. Provide it as a signal.",
    r"\?|case\b": "Conditional terms ('?', 'case') are not supported. Use '->'.",
    r"#b[01]|b\d+_[01]": "Bit-vector constants are not supported. Write the number.",
    r"[{}]": "An atom in braces is written '{p}_A'.",
    r"[\"'“”‘’]": 'Text is written between straight quotes on one line, as in "idle".',
    r"//|/\*": "A comment starts with '#'.",
}


def get_canonical_operators(operator: str, spellings: dict[str, str]) -> list[str]:
    """Return the canonical operators of a matched word, symbol or letter sequence such as `GF`."""
    for spelling in (operator, operator.lower()):
        if spelling in spellings:
            return [spellings[spelling]]
    return re.findall("WX|.", operator)
