"""Text to the syntax tree of the package `openqasm3`.

`openqasm3.parse` refuses version 2, prints its errors and names no line, so this drives the
package's lexer and parser itself.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import antlr4
from antlr4.error.Errors import ParseCancellationException
from antlr4.ListTokenSource import ListTokenSource
from openqasm3 import ast
from openqasm3.parser import QASM3ParsingError, QASMNodeVisitor, parse_version
from openqasm3.parser import qasm3Lexer as Lexer
from openqasm3.parser import qasm3Parser as Parser

from plait.quantum._qasm.errors import DEEPEST, Listing, QasmError, Refusal
from plait.quantum._qasm.plain import ONLY_IN_3, PlainCall

_ONLY_IN_3 = re.compile(rf"\b({'|'.join(ONLY_IN_3.split())})\b")
_ONE_STATEMENT = re.compile(r"([^;]*);[ \t]*(//((?!\*/).)*)?")
_MOST_DIGITS = 4000  # Python converts no more.
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class PlainGate(NamedTuple):
    """A line at the top level that the parser did not have to read."""

    call: PlainCall
    start_line: int

    @property
    def span(self) -> PlainGate:
        return self

    def tree(self) -> ast.QuantumGate:
        """What the parser would have made of it, but that its angles are worked out."""
        qubits: list[Any] = [
            ast.Identifier(name)
            if index is None
            else ast.IndexedIdentifier(ast.Identifier(name), [[ast.IntegerLiteral(index)]])
            for name, index in self.call.operands
        ]
        angles: list[Any] = list(map(ast.FloatLiteral, self.call.angles))
        gate = ast.QuantumGate([], ast.Identifier(self.call.name), angles, qubits)
        gate.span = ast.Span(self.start_line, 0, self.start_line, 0)
        return gate


class _Strays(antlr4.error.ErrorListener.ErrorListener):
    """Stops the lexer at the first character that starts no token."""

    def syntaxError(self, lexer: Any, symbol: Any, line: int, column: int, *_: Any) -> None:
        raise Refusal(line, column)


def _in_version_3(text: str) -> str:
    """The same lines of version 2, with its power operator and names as version 3 needs them."""
    text = _ONLY_IN_3.sub(lambda word: f"{word[0]}_", text).replace("^", "**")
    # The declaration of an opaque gate is dropped, so the gate is refused only where it is used.
    return re.sub(
        r"(^|;)([ \t]*)opaque\b[^;/]*;",
        lambda found: found[1] + "\n" * found[0].count("\n"),
        text,
        flags=re.MULTILINE,
    )


def _tokens(text: str, listing: Listing) -> list[Any]:
    lexer = Lexer(antlr4.InputStream(text))
    lexer.removeErrorListeners()
    lexer.addErrorListener(_Strays())
    try:
        tokens, depth = [t for t in lexer.getAllTokens() if t.channel == t.DEFAULT_CHANNEL], 0
    except Refusal as stray:
        line, column = stray.args
        found = listing.lines[line - 1][column : column + 1]
        raise listing.error(line, f"the character {found!r} is out of place") from None
    for token in tokens:
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        if token.type == Lexer.DecimalIntegerLiteral and len(token.text) > _MOST_DIGITS:
            raise listing.error(token.line, "a number is too long")
        if depth > DEEPEST:
            raise listing.error(token.line, f"brackets are nested more than {DEEPEST} deep")
    return tokens


def _tree(tokens: list[Any], listing: Listing) -> Any:
    parser = Parser(antlr4.CommonTokenStream(ListTokenSource(tokens)))
    parser.removeErrorListeners()
    parser._errHandler = antlr4.BailErrorStrategy()
    # The default mode looks at the context of every gate, which makes it ten times slower.
    parser._interp.predictionMode = antlr4.PredictionMode.SLL
    try:
        return parser.program()
    except RecursionError:
        raise listing.error(parser.getCurrentToken().line, "it is nested too deeply") from None
    except ParseCancellationException as failure:
        token = failure.args[0].offendingToken
        previous = tokens[min(token.tokenIndex, len(tokens)) - 1] if token.tokenIndex else token
        if token.type == token.EOF:
            raise listing.error(previous.line, "the program ends in mid-statement") from None
        if previous.line < token.line and previous.text not in (";", "{", "}"):
            cause = f"the statement lacks a semicolon, or {token.text!r} after it is out of place"
            raise listing.error(previous.line, cause) from None
        raise listing.error(token.line, f"{token.text!r} is out of place") from None


def _parsed(text: str, version: int, listing: Listing) -> list[ast.Statement]:
    tokens = _tokens(text, listing)
    if not tokens:
        raise listing.error(1, "the program is empty")
    if version not in (2, 3):
        raise listing.error(tokens[0].line, f"only versions 2 and 3 are supported, not {version}")
    try:
        return QASMNodeVisitor().visitProgram(_tree(tokens, listing)).statements
    except QASM3ParsingError as error:
        raise listing.error(error.line or 1, str(error).partition(": ")[2]) from None
    except RecursionError:
        longest = max(listing.lines, key=len)
        raise listing.error(listing.lines.index(longest) + 1, "it is nested too deeply") from None


def _plain_stretches(lines: list[str]) -> Iterator[list[PlainGate]]:
    """The runs of lines that each hold one plain gate, with nothing but comments between them."""
    stretch: list[PlainGate] = []
    for number, line in enumerate(lines, start=1):
        found = _ONE_STATEMENT.fullmatch(line)
        if found and (call := PlainCall.of(found[1])) and call.is_gate:
            stretch.append(PlainGate(call, number))
        elif line.partition("//")[0].strip(" \t") or "*/" in line:
            yield stretch
            stretch = []
    yield stretch


def _declares_pi(statement: Any) -> bool:
    names = (getattr(statement, field, None) for field in ("identifier", "qubit", "target"))
    return any(getattr(name, "name", None) == "pi" for name in names)


def _statements(text: str, version: int, listing: Listing) -> list[Any]:
    """The parser reads only the first and the last line of each stretch of plain gates.

    So it finds the same faults, and tells whether the stretch is at the top level. If it is not,
    as in a definition or a comment, the parser reads all of it after all.
    """
    lines = (_in_version_3(text) if version == 2 else text).split("\n")
    skipped = {own[-1].start_line: own[1:-1] for own in _plain_stretches(lines) if len(own) > 2}
    while True:
        blank = {gate.start_line for gates in skipped.values() for gate in gates}
        kept = ("" if number in blank else line for number, line in enumerate(lines, start=1))
        statements = _parsed("\n".join(kept), version, listing)
        starts = {x.span.start_line for x in statements if isinstance(x, ast.QuantumGate)}  # type: ignore[union-attr]
        if any(map(_declares_pi, statements)):
            starts.clear()
        if starts.issuperset(skipped):
            return [y for x in statements for y in (*skipped.get(x.span.start_line, ()), x)]  # type: ignore[union-attr]
        skipped = {last: gates for last, gates in skipped.items() if last in starts}


def _fits_version_2(statement: Any) -> bool:
    """Whether a statement that parses as version 2 has no expression where that allows none."""
    match statement:
        case ast.BranchingStatement(
            condition=ast.BinaryExpression(lhs=ast.Identifier(), rhs=ast.IntegerLiteral()) as test
        ):
            return test.op.name == "==" and all(map(_fits_version_2, statement.if_block))
        case ast.QuantumGate():
            return statement.duration is None  # `qubit[2] q;` looks like a gate with one.
    return not isinstance(statement, ast.BranchingStatement | ast.ClassicalAssignment)


def parse(text: str, listing: Listing) -> list[Any]:
    """Without a header, a program that declares a `qreg` is of version 2 if it can be."""
    if (header := parse_version(text)) is not None:
        return _statements(text, header[0], listing)
    if re.search(r"\bqreg\b", text) and "stdgates.inc" not in text:
        with suppress(QasmError):
            if all(map(_fits_version_2, statements := _statements(text, 2, listing))):
                return statements
    return _statements(text, 3, listing)
