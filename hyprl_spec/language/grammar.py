"""Parse text to a syntax tree.

The grammar is not recursive: it defines which token may follow which, and passes the tokens to a
`TreeBuilder`. A recursive grammar would exceed Python's recursion limit at a few levels of nesting.
"""

import re

import pyparsing as pp

from . import spellings
from .dialects import DialectParser
from .errors import Source, SpecError, suggest_name
from .normalization import normalize_text
from .scanner import Match, Scanner
from .spellings import (
    BOUNDS,
    NAME,
    NAMES,
    NUMBER,
    RESERVED,
    build_alternation,
    get_canonical_operators,
)
from .syntax import (
    AGGREGATES,
    FUNCTIONS,
    Boolean,
    Document,
    Let,
    Name,
    Node,
    Number,
    Quantifier,
    Range,
    Signal,
    Text,
)

MAX_CHARACTERS = 1_000_000
LET_HEAD = rf"(?P<name>{NAME})(?:\s*\(\s*(?P<parameters>{NAMES})\s*\))?"


def parse_document(text: str, name: str = "") -> Document:
    """Parse `text`; `name` is the file name for error messages."""
    if len(text) > MAX_CHARACTERS:
        raise SpecError(
            f"the formula's length of {len(text):,} exceeds the limit of {MAX_CHARACTERS:,} "
            "characters."
        )
    text = normalize_text(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    return _Parser(Source(text, name)).parse()


class _Parser(Scanner):
    """A single-use parser. Its `_on_*` methods are the tokens' parse actions."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.dialects = DialectParser(self)
        self.let_heads: list[tuple[Name, tuple[Name, ...]]] = []
        self.lets: list[Let] = []
        self.prefix: list[Quantifier] = []
        # Tokenization depends on whether any `let`, even a later one, declares a word.
        let_heads = re.findall(rf"\blet\s+{LET_HEAD}\s*=", self.text)
        self.function_names = {name for name, parameters in let_heads if parameters}
        self.value_names = {
            word for name, parameters in let_heads for word in re.findall(NAME, parameters or name)
        }

    def parse(self) -> Document:
        try:
            self._build_document_grammar().parse_with_tabs().parse_string(self.text)
        except pp.ParseBaseException as error:
            raise self.make_syntax_error(error) from None
        body = self.tree.finish()
        self.dialects.validate_associativity()
        clauses = {
            self.get_excerpt(clause.start, clause.end): clause.node
            for clause in body.conjuncts or [body]
        }
        lets, prefix = tuple(self.lets), tuple(self.prefix)
        return Document(lets, prefix, body.node, clauses, self.dialects.is_autohyper)

    def _build_document_grammar(self) -> pp.ParserElement:
        expression = self._build_expression_grammar()
        definition = (
            pp.Keyword("let")
            - self.make_token(LET_HEAD, self._on_let_head, "a name")
            - pp.Literal("=")
            - expression
            - self.make_token(";", self._on_let_end, "an operator or ';'")
        )
        quantifier = self.make_token(
            rf"(?P<kind>(?i:forall|exists)\b|[∀∃])\s*(?P<names>{NAMES})?",
            self._on_quantifier,
            "'let', 'forall' or 'exists'",
        ) - pp.Literal(".")
        end = pp.Opt(";") + pp.StringEnd().set_name("an operator or the end of the formula")
        return pp.And([definition[...], quantifier[1, ...], expression, end])

    def _build_expression_grammar(self) -> pp.ParserElement:
        make_token = self.make_token
        tree = self.tree
        get_span = self.get_span
        dialects = self.dialects
        value_names = build_alternation(self.value_names)
        function_names = build_alternation(self.function_names)
        subtraction = rf"(?=\w+-)(?:{RESERVED}|{value_names})-"
        signal = (
            rf"(?P<name>{spellings.DOTTED_NAME}|(?!{subtraction}){spellings.HYPHENATED_NAME})"
            rf"\s*\[\s*(?P<trace>{NAME})\s*\]"
        )
        declared = rf"{value_names}\b(?!\s*(?:\(|\[[^\]]*[,:]))|{function_names}\s*\(|\w+\s*[,)]"
        prefix = (
            rf"(?={spellings.PREFIX_OPERATOR})(?!{signal})(?!(?!{RESERVED})(?:{declared}))"
            rf"(?P<operator>{spellings.PREFIX_OPERATOR}){BOUNDS}"
        )
        opener = (
            make_token(r"\(", lambda match: tree.open_bracket("tuple", get_span(match)))
            | make_token(
                prefix,
                self._on_prefix_operator,
                condition=lambda match: not dialects.is_bare_signal(match),
            )
            | make_token(rf"(?!{RESERVED})(?P<name>{NAME})\s*\(", self._on_call)
            | dialects.build_opener_grammar()
        )
        primary = (
            make_token(signal, self._on_signal)
            | make_token(
                NUMBER, lambda match: tree.add_operand(self._parse_number_or_name(match, 0))
            )
            | dialects.build_primary_grammar()
            | make_token(
                spellings.TEXT,
                lambda match: tree.add_operand(Text(get_span(match), match[0][1:-1])),
            )
            | make_token(r"(?i:true|false)\b", self._on_boolean)
            | make_token(rf"(?!{RESERVED}){spellings.DOTTED_NAME}", self._on_name)
        ).set_name("a term or a formula")

        parenthesis = make_token(r"\)", lambda match: tree.close_bracket(get_span(match)), "')'")
        ranges = make_token(rf"for\s+(?P<names>{NAMES})\s+in\s+(?P<group>{NAME})", self._on_range)[
            1, ...
        ]
        distinct = make_token(rf"if\s+(?P<names>{NAME}\s*(?:!=|≠)\s*{NAME})", self._on_distinct)
        closer = (
            parenthesis
            | make_token(r"\[\s*(?P<index>-?[\w.]+)\s*\]", self._on_index)
            | ranges + pp.Opt(distinct) - parenthesis
            | dialects.build_closer_grammar()
        )
        separator = make_token(
            rf"(?P<operator>{spellings.INFIX_OPERATOR}){BOUNDS}", self._on_infix_operator
        ) | make_token(",", lambda match: tree.add_comma(get_span(match)))
        operand = opener[...] - primary + closer[...]
        return pp.And([operand, (separator + operand)[...]])

    def _on_let_head(self, match: Match) -> None:
        name, parameters = self.make_name(match, "name"), self.make_names(match, "parameters")
        for declaration in (name, *parameters):
            if re.fullmatch(RESERVED, declaration.name):
                message = (
                    f"'{declaration.name}' is a reserved word of the language. Choose another name."
                )
                raise SpecError(message, declaration.span)
        self.let_heads.append((name, parameters))

    def _on_let_end(self, _: Match) -> None:
        self.lets.append(Let(*self.let_heads.pop(), self.tree.finish().node))

    def _on_quantifier(self, match: Match) -> None:
        if not match["names"]:
            raise SpecError("expected a trace variable, as in 'forall a.'", self.get_span(match))
        is_universal = match["kind"].lower() in ("forall", "∀")
        for name in self.make_names(match, "names"):
            self.prefix.append(Quantifier("forall" if is_universal else "exists", name))

    def _on_signal(self, match: Match) -> None:
        self.tree.add_operand(
            Signal(self.get_span(match), match["name"], self.make_name(match, "trace"))
        )

    def _on_boolean(self, match: Match) -> None:
        self.tree.add_operand(Boolean(self.get_span(match), match[0].lower() == "true"))

    def _on_name(self, match: Match) -> None:
        self.tree.add_operand(self.make_name(match))

    def _on_index(self, match: Match) -> None:
        self.tree.add_index(self._parse_number_or_name(match, "index"), self.get_span(match))

    def _on_range(self, match: Match) -> None:
        variables, group = self.make_names(match, "names"), self.make_name(match, "group")
        self.tree.add_range(Range(variables, group), self.get_span(match))

    def _on_distinct(self, match: Match) -> None:
        self.tree.set_distinct_filter(self.make_names(match, "names"))

    def _on_call(self, match: Match) -> None:
        name, span = match["name"], self.get_span(match)
        known_functions = [*sorted(self.function_names), *(FUNCTIONS | AGGREGATES)]
        if name in self.value_names and name not in known_functions:
            raise SpecError(f"'{name}' takes no arguments. Remove the parentheses.", span)
        if name not in known_functions:
            message = (
                f"unknown function '{name}'. "
                f"{suggest_name(name, [*known_functions, 'F', 'G', 'X'])}"
            )
            raise SpecError(message, span)
        self.tree.open_bracket(name, span, is_let=name in self.function_names)

    def _on_prefix_operator(self, match: Match) -> None:
        *outer, inner = get_canonical_operators(match["operator"], spellings.PREFIX)
        for operator in outer:
            self.tree.add_prefix_operator(operator, self.get_span(match))
        self.tree.add_prefix_operator(inner, self.get_span(match), self._parse_bounds(inner, match))

    def _on_infix_operator(self, match: Match) -> None:
        (operator,) = get_canonical_operators(match["operator"], spellings.INFIX)
        self.tree.add_infix_operator(
            operator, self.get_span(match), self._parse_bounds(operator, match)
        )

    def _parse_bounds(self, operator: str, match: Match) -> tuple[Node, ...]:
        if not match["first"]:
            return ()
        if operator not in spellings.BOUNDED:
            raise SpecError(
                f"only {', '.join(spellings.BOUNDED)} take bounds.", self.get_span(match)
            )
        return tuple(self._parse_number_or_name(match, group) for group in ("first", "last"))

    def _parse_number_or_name(self, match: Match, group: int | str) -> Node:
        text = match[group]
        if not re.fullmatch(f"-?{NUMBER}", text):
            return self.make_name(match, group)
        is_rounded = text.isdecimal() and f"{float(text):.0f}" != (text.lstrip("0") or "0")
        return Number(self.get_span(match, group), float(text), is_rounded)
