"""Tokens with parse actions, and syntax errors."""

import re
from collections.abc import Callable

import pyparsing as pp

from .errors import Source, SourceSpan, SpecError
from .precedence import TreeBuilder
from .spellings import HINTS, NAME, TEXT
from .syntax import Name

Match = re.Match[str]
TEXT_OR_IGNORED = re.compile(rf"(?P<text>{TEXT})|#.*|[^\S\n]|[\u200b\ufeff]")


class Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        # Replace ignored text with as many spaces, which preserves character offsets.
        self.text = TEXT_OR_IGNORED.sub(
            lambda match: match["text"] or " " * len(match[0]), source.text
        )
        self.tree = TreeBuilder()
        self._last_token_start = 0

    def make_token(
        self,
        pattern: str,
        action: Callable[[Match], object],
        expected: str | None = None,
        condition: Callable[[Match], bool] = bool,
    ) -> pp.ParserElement:
        def run_action(text: str, offset: int, results: pp.ParseResults) -> list[None]:
            if not condition(results[0]):
                raise pp.ParseException(text, offset, token.errmsg)
            self._last_token_start = results[0].start()
            action(results[0])
            return []

        token = pp.Regex(pattern, as_match=True).set_name(expected or pattern)
        return token.set_parse_action(run_action)

    def get_span(self, match: Match, group: int | str = 0) -> SourceSpan:
        return SourceSpan(self.source, *match.span(group))

    def make_name(self, match: Match, group: int | str = 0) -> Name:
        return Name(self.get_span(match, group), match[group])

    def make_names(self, match: Match, group: str) -> tuple[Name, ...]:
        if not match[group]:
            return ()
        return tuple(map(self.make_name, re.compile(NAME).finditer(self.text, *match.span(group))))

    def get_excerpt(self, start: int, end: int) -> str:
        """Return the text from `start` to `end` on one line, without comments."""
        return re.sub(rf"({TEXT})|\s+", lambda match: match[1] or " ", self.text[start:end])

    def make_syntax_error(self, error: pp.ParseBaseException) -> SpecError:
        word = re.compile(r"\w+|\S").search(self.text, error.loc)
        start = word.start() if word else len(self.text.rstrip())
        actual = f"'{word[0]}'" if word else "the end of the text"
        contexts = (self.source.text[start:].lstrip(), self.text[self._last_token_start :])
        hints = [
            hint for text in contexts for pattern, hint in HINTS.items() if re.match(pattern, text)
        ]
        message = " ".join([f"e{error.msg[1:]}, found {actual}.", *hints[:1]])
        return SpecError(message, SourceSpan(self.source, start, start))
