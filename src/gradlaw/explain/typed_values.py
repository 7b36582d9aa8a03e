"""What a user types, as a syntax tree; and the values in it, as tensors.

Python's parser gives the tree, and only the kinds of node named here are read. Nothing is run.
"""

import ast
import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from gradlaw.engine.conversions import nested_words
from gradlaw.files.tensors import read_element
from gradlaw.reference.arithmetic import WordArithmetic
from gradlaw.spec.errors import BadRequest, Refusal, brief
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.parameters import real
from gradlaw.spec.rounding import float_of, word_of
from gradlaw.spec.words import Words

LONGEST = 2**17
"""Characters in an expression or a value."""

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
}
_NAMED_NUMBER = re.compile(r"inf|infinity|nan", re.IGNORECASE)
_NO_COMMA = re.compile(r"[\w.]\s+[-+][\w.]")
_AS_PASTED = str.maketrans({"−": "-", "×": "*", "·": "*", "\xa0": " ", "\ufeff": None})


class Typed(NamedTuple):
    """A tensor as it was typed."""

    words: Words
    written: list[float | None]
    """Each number before it was rounded, or None for a word in hex."""


class Source:
    def __init__(self, text: str, what: str) -> None:
        self.text, self.what = text.translate(_AS_PASTED).strip(), what
        if len(text) > LONGEST:
            raise BadRequest(f"{what} is past the limit of {LONGEST:,} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                self.statements = ast.parse(self.text).body
        except (SyntaxError, ValueError) as error:
            cause = getattr(error, "msg", error)
            raise BadRequest(f"{what} {brief(self.text)} cannot be read: {cause}") from None
        except (RecursionError, MemoryError):
            raise self.too_deep() from None
        if not self.statements:
            raise BadRequest(f"{what} is empty")
        self._lines = self.text.encode().splitlines()

    def too_deep(self) -> BadRequest:
        return BadRequest(f"{self.what} is nested too deeply")

    def spelling(self, node: ast.expr | ast.stmt) -> str:
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return self._lines[node.lineno - 1][node.col_offset : end].decode()

    def refusal(self, node: ast.expr | ast.stmt, advice: str) -> BadRequest:
        return BadRequest(f"{self.what} cannot hold {brief(self.spelling(node))}: {advice}")

    def is_hex(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Constant) and self.spelling(node).lower().startswith("0x")

    def number(self, node: ast.expr) -> float | None:
        """The number, if the node is one. -0 is -0.0, as in a case file."""
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                if self.is_hex(node):
                    raise self.refusal(node, "a word in hex stands alone, in a NAME=VALUE")
                return real(value)
            case ast.Name(name) if _NAMED_NUMBER.fullmatch(name):
                return float(name)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                number = self.number(operand)
                return -number if number is not None and isinstance(sign, ast.USub) else number
        return None

    def is_arithmetic(self, node: ast.expr) -> bool:
        """Whether it holds only numbers and operators."""
        match node:
            case ast.UnaryOp(_, operand):
                return self.is_arithmetic(operand)
            case ast.BinOp(a, _, b):
                return self.is_arithmetic(b) and self.is_arithmetic(a)
        return self.number(node) is not None

    def calculated(self, node: ast.expr) -> float:
        """A number, or arithmetic on numbers such as 2**-24, in float64."""
        if (number := self.number(node)) is not None:
            return number
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                return -self.calculated(operand)
            case ast.BinOp(a, op, b) if OPERATORS.get(type(op), "matmul") != "matmul":
                words = (word_of(float64, self.calculated(x)) for x in (a, b))
                word = WordArithmetic().apply(OPERATORS[type(op)], float64, *words)
                return float_of(float64, word)
        raise self.refusal(node, "write numbers, inf, nan or words in hex, in nested lists")


def parse_value(text: str, dtype: Format, what: str) -> Typed:
    source = Source(text, what)
    if _NO_COMMA.search(source.text):  # [1 -2], as numpy prints it, would be read as [-1]
        raise BadRequest(f"{what} needs commas between its elements")
    statement, *others = source.statements
    if others or not isinstance(statement, ast.Expr):
        raise source.refusal(source.statements[-1], "write a number, or nested lists of numbers")
    words: list[int] = []
    written: list[float | None] = []

    def nesting(node: ast.expr) -> object:
        if isinstance(node, ast.List | ast.Tuple):
            return [nesting(element) for element in node.elts]
        number = None if source.is_hex(node) else source.calculated(node)
        words.append(read_element(source.spelling(node) if number is None else number, dtype))
        written.append(number)
        return 0

    try:
        shape = nested_words(nesting(statement.value), dtype).shape
    except RecursionError:
        raise source.too_deep() from None
    except Refusal as refusal:
        raise BadRequest(f"{what}: {refusal}") from None
    return Typed(Words.pack(dtype, shape, words), written)


def parse_values(assignments: Iterable[str], dtype: Format) -> dict[str, Typed]:
    values = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (equals and name.isidentifier()) or _NAMED_NUMBER.fullmatch(name):
            raise BadRequest(f'{brief(assignment)} is not NAME=VALUE, such as "x=[1, 2]" in quotes')
        name = unicodedata.normalize("NFKC", name)  # as Python's parser does in the expression
        if name in values:
            raise BadRequest(f"{name} is given twice")
        values[name] = parse_value(text, dtype, f"the value of {name}")
    return values
