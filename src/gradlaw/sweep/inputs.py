"""The inputs of a sweep, numbered along the number line: -NaN, -inf, ..., -0.0, 0.0, ..., NaN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.files.tensors import read_element
from gradlaw.reports.plots import MOST_COLUMNS
from gradlaw.spec.errors import BadCase, BadRequest, brief, unknown
from gradlaw.spec.families import PUBLIC_OPS, having
from gradlaw.spec.formats import Format, boolean, format_named, refuse_storage
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import decimal, holds, word_of
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.words import Words

MOST_BITS = 32
"""All the operands of one input have no more than this together."""
OUTPUT = "y"
SWEPT_OPS = tuple(op for op in having(Elementwise) if len({x.role for x in OPS[op].operands}) == 1)
"""Those whose operands all have one format."""


@dataclass(frozen=True)
class Inputs:
    """The inputs from `start` up to `stop`. The last operand changes fastest."""

    op: str
    dtype: Format
    result: Format
    start: int
    stop: int

    @property
    def names(self) -> tuple[str, ...]:
        op = OPS[self.op]
        return tuple(operand.name for operand in op.operands + op.optional)

    @property
    def bits(self) -> int:
        return _width(self.dtype) * len(self.names)

    @property
    def scope(self) -> Format:
        """The format whose conventions decide."""
        return self.result if self.result.is_float else self.dtype

    @property
    def count(self) -> int:
        return self.stop - self.start

    @property
    def for_each_first(self) -> int:
        """How many inputs share one first operand."""
        return 1 << self.bits - _width(self.dtype)

    @property
    def stretch(self) -> int:
        """How many inputs share one column of a plot."""
        return -(-self.count // (MOST_COLUMNS * self.for_each_first)) * self.for_each_first

    @property
    def stretches(self) -> list["Inputs"]:
        starts = range(self.start, self.stop, self.stretch)
        return [self.between(start, start + self.stretch) for start in starts]

    def number_of(self, word: int) -> int:
        """That of the lowest input with this first operand."""
        return _place_of(word, self.dtype) * self.for_each_first

    def between(self, start: int, stop: int) -> "Inputs":
        return replace(self, start=max(start, self.start), stop=min(stop, self.stop))

    def cut(self, size: int) -> list["Inputs"]:
        """Cut at the multiples of `size`, wherever the sweep began."""
        starts = range(self.start - self.start % size, self.stop, size) if self.count else ()
        return [self.between(start, start + size) for start in starts]

    def numbers(self, size: int) -> Array:
        """The numbers in the whole batch of this size in which these inputs lie.

        Each stands where it would in a whole sweep, since a kernel may treat positions
        differently. The positions before and after repeat the first input and the last.
        """
        numbers = np.arange(size, dtype=np.uint32)
        numbers += self.start - self.start % size
        return numbers if self.count == size else numbers.clip(self.start, self.stop - 1)

    def operands(self, numbers: Array) -> list[Array]:
        """The words of each operand."""
        width, unsigned = _width(self.dtype), f"u{self.dtype.bits // 8}"
        places = [*(numbers >> shift for shift in range(self.bits - width, 0, -width)), numbers]
        return [_words_at(place.astype(unsigned, copy=False), self.dtype) for place in places]

    def words(self, number: int) -> list[int]:
        return [int(words[0]) for words in self.operands(np.array([number], np.uint32))]

    def hex(self, number: int) -> list[str]:
        return list(map(self.dtype.hex, self.words(number)))

    def spelled(self, number: int) -> list[str]:
        """A NaN is spelled by its word, since there are many."""
        dtype, words = self.dtype, self.words(number)
        return [dtype.hex(word) if dtype.is_nan(word) else decimal(dtype, word) for word in words]

    def request(self, backend: str) -> dict[str, str]:
        """What was asked for, under the names of the options."""
        into = {"into": self.result.name} if self.op == "cast" else {}
        bounds = {"from": self.hex(self.start)[0], "to": self.hex(self.stop - 1)[0]}
        return {"op": self.op, "dtype": self.dtype.name, **into, "backend": backend, **bounds}

    def program(self, operands: Sequence[Array]) -> Program:
        tensors = [Words(self.dtype, words.shape, words.tobytes()) for words in operands]
        parameters: dict[str, object] = {"dtype": self.result} if self.op == "cast" else {}
        if optional := OPS[self.op].optional:
            parameters["given"] = tuple(operand.name for operand in optional)
        step = Step(OUTPUT, self.op, self.names, parameters)
        return Program(dict(zip(self.names, tensors, strict=True)), (step,), (OUTPUT,))

    @property
    def smallest_program(self) -> Program:
        return self.program(self.operands(np.array([self.start], np.uint32)))


def _width(dtype: Format) -> int:
    """The bits that tell its words apart."""
    return 1 if dtype is boolean else dtype.bits


def _words_at(places: Array, dtype: Format) -> Array:
    """The upper half has its sign cleared, and a float's lower half every bit flipped."""
    if not dtype.is_float:
        return places & 1 if dtype is boolean else places ^ dtype.sign_bit
    below_zero = (places >> (dtype.bits - 1)) - 1
    return np.asarray(places ^ (below_zero | dtype.sign_bit))


def _place_of(word: int, dtype: Format) -> int:
    if not dtype.is_float:
        return word if dtype is boolean else word ^ dtype.sign_bit
    return word ^ dtype.sign_bit ^ (dtype.magnitude_mask if dtype.is_negative(word) else 0)


def chosen_inputs(
    op: str, dtype: str, into: str | None = None, low: str | None = None, high: str | None = None
) -> Inputs:
    """`low` and `high` bound the first operand, and are both included."""
    if op not in SWEPT_OPS:
        if op not in PUBLIC_OPS:
            raise BadRequest(unknown("op", op, SWEPT_OPS))
        cause = "mixes formats" if op in having(Elementwise) else "is not elementwise"
        raise BadRequest(f"{op} {cause}; a sweep takes {', '.join(SWEPT_OPS)}")
    if (op == "cast") != (into is not None):
        raise BadRequest("cast needs --into FORMAT" if into is None else "only cast takes --into")
    refuse_storage(source := format_named(dtype))
    inputs = Inputs(op, source, source if into is None else format_named(into), 0, 0)
    program = inputs.smallest_program
    if refusal := program.refusal():
        raise BadRequest(f"{op} cannot be swept in {source}: {refusal}")
    inputs = replace(inputs, result=program.signatures[OUTPUT].dtype)
    if inputs.bits > MOST_BITS:
        raise BadRequest(
            f"{op} has 2^{inputs.bits} inputs in {source}, and the limit of a sweep is"
            f" 2^{MOST_BITS}; `gradlaw check BACKEND --op {op} --dtype {source}` samples them"
        )
    first = 0 if low is None else _place_of(_bound("--from", low, source), source)
    top = 2 ** _width(source) - 1
    last = top if high is None else _place_of(_bound("--to", high, source), source)
    for_each = inputs.for_each_first
    if first > last:
        lower, upper = (inputs.words(place * for_each)[0] for place in (first, last))
        raise BadRequest(
            f"--from {decimal(source, lower)} lies above --to {decimal(source, upper)}. Words go"
            " in the order of their values, and a NaN lies beyond the infinity of its sign"
        )
    return replace(inputs, start=first * for_each, stop=(last + 1) * for_each)


def _bound(option: str, text: str, dtype: Format) -> int:
    text = text.strip()
    try:
        if not dtype.is_float:
            return _whole_bound(text.lower(), dtype)
        if text.lower().startswith("0x"):
            return read_element(text, dtype)
        if math.isnan(number := float(text)):
            raise BadCase(f"name a NaN by its word, such as {dtype.hex(dtype.nan)}")
    except ValueError:
        cause = f"{brief(text)} is not a number, or a word such as {dtype.hex(dtype.one)}"
        raise BadRequest(f"{option}: {cause}") from None
    except BadCase as error:
        raise BadRequest(f"{option}: {error}") from None
    word = read_element(number, dtype)
    # In a format with no infinity, too large a number rounds to NaN.
    return dtype.largest | dtype.sign_bit * (number < 0) if dtype.is_nan(word) else word


def _whole_bound(text: str, kind: Format) -> int:
    if text.startswith("0x") and 0 <= (word := int(text, 16)) < 1 << _width(kind):
        return word
    number = int(text == "true") if kind is boolean and text in ("true", "false") else float(text)
    if not holds(kind, number):
        raise BadCase(f"{kind} does not hold {brief(text)}")
    return word_of(kind, number)
