"""Where a formula is written down, and what it may ask about the call that it stands for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, cast

from gradlaw.engine.interpreter import computed
from gradlaw.engine.tensor import Tensor, data_of
from gradlaw.fast.arrays import FORMAT_OF, Array, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import GradlawError
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import ancestors
from gradlaw.spec.shapes import Signature
from gradlaw.spec.values import Value

Row = Callable[..., Any]
"""From an op's arguments to each of its results: a value, an `Open`, or None if there is none."""


class NoFormula(GradlawError):
    """Our ops cannot say what this call gives."""


class Open(NamedTuple):
    """A result that the op's arguments do not decide. `value` is the library's, if it may be."""

    value: Value
    reason: str


RANDOM = "random: only its range and shape are checked"
UNSET = "its values are unspecified: only its shape is checked"


class Scene(Sketch):
    """Its tensors are numpy's, so that nothing is copied."""

    def __init__(self, profile: Profile, default_format: Format = float32) -> None:
        super().__init__(default_format, FixedSource())
        self.profile = profile
        self.arrays: dict[str, Array] = {}
        self.scalars: set[str] = set()
        """The operands of rank 0 that a kernel gets as plain numbers."""
        self.results: list[Array | None] = []
        self.read_back: dict[int, Term] = {}
        """The results that the formula reads."""
        self.peeked: set[str] = set()
        self.asked: set[str] = set()
        """The ops whose conventions the formula depends on, beside those that it applies."""
        self.granted: dict[str, str] = {}
        """Conventions that hold for every step."""
        self.repeatable: set[str] = set()
        """Indices that may all be made one, as a replay does to see duplicates added."""
        self._written: dict[object, Term] = {}

    def step(self, op: Op, operands: Sequence[object]) -> Term:
        """A step that a formula spells twice is written once."""
        key = op, *(x.name if isinstance(x, Term) else (repr(x),) for x in operands)
        if key not in self._written:
            self._written[key] = super().step(op, operands)
        return self._written[key]

    def operand_of(self, array: Array, letter: str = "x") -> Term:
        term = self.define(letter, Signature(FORMAT_OF[array.dtype], array.shape))
        self.arrays[term.name] = array
        return term

    def result(self, position: int) -> Value | None:
        """What the library gave, for a formula that leaves it a choice."""
        array = self.results[position] if position < len(self.results) else None
        if array is not None and position not in self.read_back:
            self.read_back[position] = self.operand_of(array, "got")
        return self.read_back.get(position)

    def peek(self, x: Value) -> Array:
        """Its elements. The formula then holds for these alone."""
        name = cast("Term", x).name
        needed = ancestors(self.steps, [name])
        self.peeked |= needed
        arrays = {x: to_array(words) for x, words in self.inputs.items()} | self.arrays
        inputs = {x: on_fast(array) for x, array in arrays.items() if x in needed}
        steps = [step for step in self.steps if step.out in needed]
        return cast("Array", data_of(computed(steps, inputs, [name], 0)[name]))

    def peek_at_bits(self, x: Value) -> Array:
        return self.peek(x)

    def as_number(self, x: Value, dtype: Format) -> float | None:
        """An operand that the kernel gets as a number, and not rounded to the op's format."""
        is_number = not x.shape and (x.dtype is not dtype or cast("Term", x).name in self.scalars)
        return float(self.peek(x)) if is_number and dtype.is_float else None

    def convention(self, name: str, op: str, dtype: Format) -> str:
        self.asked.add(op)
        return self.profile.value(name, op, dtype)

    def sums_as(self, name: str, op: str, dtype: Format) -> bool:
        """Whether the kernel may sum in the format itself, as the probe says that `op` does."""
        if dtype.is_float and dtype.bits < 32 and self.convention(name, op, dtype) != "wide":
            self.granted["accumulator"] = "narrow"
            return True
        return False

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            # Terms and their scene are a circle, which must not keep the library's tensors alive.
            self.arrays, self.results = {}, []


def on_fast(array: Array) -> Tensor:
    return Tensor(FAST, array, FORMAT_OF[array.dtype], array.shape)


_current: ContextVar[Scene] = ContextVar("scene")
scene = _current.get
