"""What a user types, as a syntax tree; and the values in it, as tensors.

Python's parser gives the tree, and only the kinds of node named here are read. Nothing is run.
"""

import ast
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gradlaw.engine.conversions import nested_words
from gradlaw.files.tensors import read_element
from gradlaw.reference.arithmetic import WordArithmetic
from gradlaw.spec.errors import BadRequest, Refusal, brief
from gradlaw.spec.formats import Format, boolean, float64, format_named
from gradlaw.spec.parameters import real
from gradlaw.spec.rounding import float_of, word_of
from gradlaw.spec.words import Words

LONGEST = 2**17
"""Characters in an expression or a value."""

ARITHMETIC: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.Mod: "remainder",
}
_ON_INTEGERS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
}
_INTEGER_BITS = 128
_TRUTHS = {"true": True, "false": False}
_NAMED_NUMBER = re.compile(r"inf|infinity|nan", re.IGNORECASE)
_NO_COMMA = re.compile(r"[\w.]\s+[-+][\w.]")
_AS_PASTED = str.maketrans({"−": "-", "×": "*", "·": "*", "\xa0": " ", "\ufeff": None})


class Typed(NamedTuple):
    """A tensor as it was typed."""

    words: Words
    written: list[float | None]
    """Each number before it was rounded, or None for a word in hex."""
    text: str = ""
    """If no format was named, so that it can be read again as indices."""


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

    def truth(self, node: ast.expr) -> bool | None:
        match node:
            case ast.Constant(bool() as value):
                return value
            case ast.Name(name):
                return _TRUTHS.get(name)
        return None

    def integer(self, node: ast.expr) -> int | None:
        """An integer, or arithmetic on integers such as 2**63 - 1, with nothing rounded."""
        match node:
            case ast.Constant(int() as value) if self.number(node) is not None:
                return value if value.bit_length() <= _INTEGER_BITS else None
            case ast.UnaryOp(ast.USub(), operand) if (found := self.integer(operand)) is not None:
                return -found
            case ast.BinOp(left, op, right) if type(op) in _ON_INTEGERS:
                a, b = self.integer(left), self.integer(right)
                is_power = isinstance(op, ast.Pow)
                if a is None or b is None or (is_power and not 0 <= b <= _INTEGER_BITS):
                    return None
                result = _ON_INTEGERS[type(op)](a, b)
                return result if result.bit_length() <= _INTEGER_BITS else None
        return None

    def element(self, node: ast.expr, dtype: Format) -> float:
        """A number as this format would take it: exactly, if that is a kind."""
        if dtype is boolean and (truth := self.truth(node)) is not None:
            return truth
        whole = None if dtype.is_float else self.integer(node)
        return self.calculated(node) if whole is None else whole

    def tensor(self, root: ast.expr, dtype: Format) -> Typed:
        """Nested lists."""
        words: list[int] = []
        written: list[float | None] = []

        def nesting(node: ast.expr) -> object:
            if isinstance(node, ast.List | ast.Tuple):
                return [nesting(element) for element in node.elts]
            number = None if dtype.is_float and self.is_hex(node) else self.element(node, dtype)
            words.append(read_element(self.spelling(node) if number is None else number, dtype))
            written.append(number)
            return 0

        try:
            shape = nested_words(nesting(root), dtype).shape
        except RecursionError:
            raise self.too_deep() from None
        except Refusal as refusal:
            raise BadRequest(f"{self.what}: {refusal}") from None
        return Typed(Words.pack(dtype, shape, words), written)

    def is_a_mask(self, node: ast.expr) -> bool:
        while isinstance(node, ast.List | ast.Tuple) and node.elts:
            node = node.elts[0]
        return self.truth(node) is not None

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
            case ast.BinOp(a, op, b) if type(op) in ARITHMETIC:
                words = (word_of(float64, self.calculated(x)) for x in (a, b))
                word = WordArithmetic().apply(ARITHMETIC[type(op)], float64, *words)
                return float_of(float64, word)
        raise self.refusal(node, "write numbers, inf, nan or words in hex, in nested lists")


def parse_value(text: str, dtype: Format, what: str, *, may_be_a_mask: bool = False) -> Typed:
    source = Source(text, what)
    if _NO_COMMA.search(source.text):  # [1 -2], as numpy prints it, would be read as [-1]
        raise BadRequest(f"{what} needs commas between its elements")
    statement, *others = source.statements
    if others or not isinstance(statement, ast.Expr):
        raise source.refusal(source.statements[-1], "write a number, or nested lists of numbers")
    is_a_mask = may_be_a_mask and source.is_a_mask(statement.value)
    return source.tensor(statement.value, boolean if is_a_mask else dtype)


def parse_values(assignments: Iterable[str], dtype: Format) -> dict[str, Typed]:
    """Each is NAME=VALUE, or NAME:FORMAT=VALUE."""
    values = {}
    for assignment in assignments:
        head, equals, text = (part.strip() for part in assignment.partition("="))
        name, has_format, own = (part.strip() for part in head.partition(":"))
        is_reserved = _NAMED_NUMBER.fullmatch(name) or name in _TRUTHS
        if not (equals and name.isidentifier()) or is_reserved:
            raise BadRequest(f'{brief(assignment)} is not NAME=VALUE, such as "x=[1, 2]" in quotes')
        name = unicodedata.normalize("NFKC", name)  # as Python's parser does in the expression
        if name in values:
            raise BadRequest(f"{name} is given twice")
        what = f"the value of {name}"
        if has_format:
            values[name] = parse_value(text, format_named(own), what)
        else:
            values[name] = parse_value(text, dtype, what, may_be_a_mask=True)._replace(text=text)
    return values
