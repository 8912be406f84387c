"""Atom syntax of other HyperLTL tools: `*x[A]=1*`, `{p}_A`, `*p*_A` and `"p"_A`.

RVHyper's `p_x` is lexically an ordinary name, so `scopes` resolves it.
"""

import re

import pyparsing as pp

from .errors import SpecError
from .scanner import Match, Scanner
from .spellings import HYPHENATED_NAME, INFIX_OPERATOR, NAME
from .syntax import Name, Number, Signal

BRACKET_AND_TRACE = re.compile(rf"(?:\{{[^{{}}]*\}}|\*[^*]*\*)_(?P<trace>{NAME})")


class DialectParser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._tree = scanner, scanner.tree
        # Inside `{...}_A`, the trace variable that unqualified signal names refer to.
        self._trace: Name | None = None
        self.is_autohyper = False

    def build_opener_grammar(self) -> pp.ParserElement:
        return self._scanner.make_token(r"[{*]", self._on_open_bracket)

    def build_primary_grammar(self) -> pp.ParserElement:
        make_token = self._scanner.make_token
        quoted = rf'"(?P<name>[^"\n]+?)(?:\[(?P<index>\d+)\])?"_(?P<trace>{NAME})'
        bare = rf"(?!(?i:true|false)\b){HYPHENATED_NAME}"
        return make_token(quoted, self._on_quoted_signal) | make_token(
            bare, self._on_bare_signal, condition=self.is_bare_signal
        )

    def build_closer_grammar(self) -> pp.ParserElement:
        # A star that precedes an operand is a multiplication.
        star = rf"\*(?:_{NAME}|(?=\s*{INFIX_OPERATOR})|(?!\s*[\w(.]))"
        return self._scanner.make_token(
            rf"\}}(?:_{NAME}|(?!\w))", self._on_close_bracket
        ) | self._scanner.make_token(
            star,
            self._on_close_bracket,
            condition=lambda _: self._tree.get_innermost_bracket() == "*",
        )

    def is_bare_signal(self, match: Match) -> bool:
        """Return True for a word inside `{...}_A`, where even an operator word is a signal."""
        return bool(self._trace and re.match(NAME, match[0]))

    def validate_associativity(self) -> None:
        if self.is_autohyper and self._tree.ambiguous_span:
            message = "AutoHyper groups this chain of operators differently. Add parentheses."
            raise SpecError(message, self._tree.ambiguous_span)

    def _on_open_bracket(self, match: Match) -> None:
        if lookahead := BRACKET_AND_TRACE.match(self._scanner.text, match.start()):
            self._trace = self._scanner.make_name(lookahead, "trace")
        self.is_autohyper |= bool(lookahead) or match[0] == "{"
        self._tree.open_bracket("tuple", self._scanner.get_span(match), bracket=match[0])

    def _on_close_bracket(self, match: Match) -> None:
        if len(match[0]) > 1 and not self._trace:
            message = "this atom's brackets are nested. Write it as '{p}_A'."
            raise SpecError(message, self._scanner.get_span(match))
        self._trace = None
        self._tree.close_bracket(self._scanner.get_span(match), match[0][0])

    def _on_bare_signal(self, match: Match) -> None:
        assert self._trace
        self._tree.add_operand(Signal(self._scanner.get_span(match), match[0], self._trace))

    def _on_quoted_signal(self, match: Match) -> None:
        span = self._scanner.get_span(match)
        self.is_autohyper = True
        self._tree.add_operand(Signal(span, match["name"], self._scanner.make_name(match, "trace")))
        if match["index"]:
            self._tree.add_index(Number(span, float(match["index"])), span)
