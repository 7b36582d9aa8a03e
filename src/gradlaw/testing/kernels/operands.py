"""What the examples say of a kernel's operands, and other operands of the same sort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import FORMAT_OF, Array, as_float64, bits_of, rounded
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest, brief
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape
from gradlaw.testing.kernels.families import Dice, Family, Plain

Extents = Mapping[str, int]
Range = tuple[float, float]

_FEWEST_THAT_TELL = 8
"""Elements of an example, before a pattern in them is taken as meant."""


class Axis(NamedTuple):
    """Its extent is `times` that of a name. With no name it is `times` itself."""

    name: str
    times: int = 1

    def at(self, extents: Extents) -> int:
        return extents[self.name] * self.times if self.name else self.times


@dataclass
class Operand:
    name: str
    example: Array
    axes: Sequence[Axis]
    strides: Shape | None = None
    """The example's, in elements."""
    has_gradient: bool = False
    is_given: bool = True
    """Whether the example is the user's. Else it says nothing but its shape and format."""
    within: Range | None = None
    limit: Axis | None = None
    """What an index must stay below."""
    is_a_length: bool = False
    """Whether it may equal that limit."""
    ignored: list[int] = field(default_factory=list)
    """What else an index may be."""
    is_unique: bool = False

    @property
    def dtype(self) -> Format | None:
        """None for integers and masks."""
        dtype = FORMAT_OF.get(self.example.dtype)
        return dtype if dtype and dtype.is_float else None

    def shape_at(self, extents: Extents) -> Shape:
        shape = tuple(axis.at(extents) for axis in self.axes)
        limits.check_shape(shape)
        return shape

    @cached_property
    def _values(self) -> Array:
        """Enough of the example's to describe it."""
        flat = self.example.reshape(-1) if self.is_given else self.example.reshape(-1)[:0]
        flat = flat[:: (flat.size >> 18) | 1]
        return as_float64(flat) if self.dtype else flat.astype(np.float64)

    @cached_property
    def _numbers(self) -> Array:
        return np.asarray(self._values[np.isfinite(self._values)])

    @cached_property
    def size(self) -> float:
        """Of a usual element."""
        top = np.abs(self._numbers).max(initial=0)
        return float(top * np.sqrt(np.mean(np.square(self._numbers / top)))) if top else 1.0

    @cached_property
    def is_positive(self) -> bool:
        return self.is_given and bool((self._numbers >= 0).all())

    @cached_property
    def is_negative(self) -> bool:
        """As logarithms of probabilities or of gates are."""
        return self._numbers.size >= _FEWEST_THAT_TELL and bool((self._numbers < 0).all())

    @cached_property
    def is_a_mask(self) -> bool:
        if self.example.dtype == bool or self.has_gradient or not self.dtype:
            return self.example.dtype == bool
        return self._values.size >= _FEWEST_THAT_TELL and len(np.unique(self._values)) == 2

    @property
    def is_a_setting(self) -> bool:
        """One number, such as a step or a rate, whose domain nothing tells."""
        return self.is_given and not self.has_gradient and not self.example.shape

    @property
    def varies(self) -> bool:
        """Whether a family of values applies to it."""
        return bool(self.dtype) and not (self.is_a_mask or self.is_a_setting)

    @cached_property
    def repeats(self) -> list[tuple[int, bool]]:
        """The axes whose two halves are equal, or with True each two neighbours, as in a table of
        rotary angles. A kernel may read only one of each."""
        x, found = self.example, []
        is_telling = self.is_given and self.varies and x.size >= _FEWEST_THAT_TELL
        for axis, extent in enumerate(x.shape) if is_telling else ():
            rows = np.moveaxis(bits_of(x), axis, 0)
            if extent % 2 or (rows == rows[:1]).all():
                continue
            pairs = (rows[: extent // 2], rows[extent // 2 :]), (rows[::2], rows[1::2])
            found += [(axis, bool(at)) for at, each in enumerate(pairs) if np.array_equal(*each)]
        return found

    def drawn(self, extents: Extents, family: Family, dice: Dice, long: str = "") -> Array:
        """`long` names the extent that a case is about."""
        shape = self.shape_at(extents)
        if self.is_a_setting and not self.limit:
            return self.example
        if self.is_a_mask:
            return self._mask(shape, dice)
        if not self.dtype:
            return self._integers(shape, extents, dice).astype(self.example.dtype)
        rows = np.exp2(dice.uniform(-0.5, 0.5, (*shape[:-1], 1)[: len(shape)]))
        unit = np.asarray(dice.standard_normal(shape) * rows)
        if self.is_positive:
            is_a_share = 0 < self._numbers.max(initial=0) <= 1
            top = self._numbers.max(initial=0) / self.size
            unit = dice.uniform(0.02, 0.98, shape) * top if is_a_share else np.abs(unit)
        sign, unit = (-1, -np.abs(unit)) if self.is_negative else (1, unit)
        axis = next((at for at, x in enumerate(self.axes) if long and x.name == long), -1)
        plain = Plain(np.atleast_1d(unit), self.size, dice, axis, self._numbers, sign)
        values, top = family.values(plain).reshape(shape), scale(self.dtype).largest / 2
        values = np.where(np.isfinite(values), np.clip(values, -top, top), values)
        if np.isinf(self._values).any():  # such as masked logits
            holes = dice.choice(self._values, shape)
            holes[..., :1] = 0
            values = np.where(np.isinf(holes), holes, values)
        return self._with_its_repeats(self._brought_within(rounded(values, self.dtype), dice))

    def _mask(self, shape: Shape, dice: Dice) -> Array:
        """As dense as the example. Each row keeps one element as most rows of the example start."""
        flat, is_uniform = self.example.reshape(-1), self._values.min() == self._values.max()
        mask = np.atleast_1d(flat[dice.integers(flat.size, size=shape)])
        if is_uniform:
            mask ^= dice.random(mask.shape) < 0.25
        firsts = np.sort(np.atleast_1d(self.example)[..., 0], None)
        mask[..., 0] = firsts[len(firsts) // 2]
        return mask.reshape(shape)

    def _integers(self, shape: Shape, extents: Extents, dice: Dice) -> Array:
        given = self.example.reshape(-1).astype(np.int64)
        valid = given[~np.isin(given, self.ignored)]
        low, high = (int(valid.min()), int(valid.max()) + 1) if valid.size else (0, 1)
        if self.limit:
            high = self.limit.at(extents)
            low = min(low, high - 1) if self.is_a_length else 0
        if self.is_a_length:
            high += 1
        size = int(np.prod(shape))
        if self.is_unique:
            drawn = low + dice.choice(high - low, size, replace=False)
        else:
            drawn = dice.integers(low, high, size)
            drawn[dice.integers(size, size=2 * (size > 2))] = (low, high - 1)[: 2 * (size > 2)]
        if self.are_offsets:
            drawn.sort()
            drawn[[0, -1]] = 0, high - 1
        if self.ignored:
            is_ignored = dice.random(size) < 0.3
            is_ignored[dice.integers(size)] = False
            drawn = np.where(is_ignored, dice.choice(self.ignored, size), drawn)
        return np.asarray(drawn).reshape(shape)

    @property
    def are_offsets(self) -> bool:
        """Where sequences start that lie end to end."""
        x = self.example
        return self.is_a_length and x.ndim == 1 and not x[0] and bool((np.diff(x) >= 0).all())

    def _with_its_repeats(self, x: Array) -> Array:
        for axis, is_of_neighbours in self.repeats:
            places, half = np.arange(x.shape[axis]), max(x.shape[axis] // 2, 1)
            x = x.take(places // 2 if is_of_neighbours else places % half, axis)
        return x

    def holds(self, x: Array) -> bool:
        if self.within and self.dtype and not self._is_within(x).all():
            return False
        return np.array_equal(bits_of(x), bits_of(self._with_its_repeats(x)))

    def _is_within(self, x: Array) -> Array:
        assert self.within
        return np.asarray((as_float64(x) >= self.within[0]) & (as_float64(x) <= self.within[1]))

    def _brought_within(self, x: Array, dice: Dice) -> Array:
        """An element outside the range is drawn again, from all of the range."""
        if not (self.within and self.dtype):
            return x
        for _ in range(32):  # a draw next to an end may round to outside it
            if (inside := self._is_within(x)).all():
                return x
            x = np.where(inside, x, rounded(dice.uniform(*self.within, x.shape), self.dtype))
        raise BadRequest(
            f"{self.dtype} has too few numbers from {self.within[0]} to {self.within[1]}"
        )

    def cropped(self, x: Array, name: str, start: int, extents: Extents) -> Array:
        """To these extents, from `start` along the named one."""
        starts = (start * axis.times * (axis.name == name) for axis in self.axes)
        kept = (slice(at, at + n) for at, n in zip(starts, self.shape_at(extents), strict=True))
        x = np.asarray(x[tuple(kept)])
        if self.limit and self.limit.name == name:
            top = self.limit.at(extents) - (not self.is_a_length)
            x = np.where(np.isin(x, self.ignored), x, np.clip(x - start, 0, top)).astype(x.dtype)
        return self._with_its_repeats(x)


def _is_shape(shape: object) -> bool:
    if not isinstance(shape, list | tuple):
        return False
    return all((isinstance(x, str) and x) or (type(x) is int and x > 0) for x in shape)


def read_shapes(shapes: Any, count: int) -> list[list[Axis]]:
    """One shape alone stands for that of every operand."""
    if isinstance(shapes, Sequence) and all(isinstance(x, int | str) for x in shapes):
        shapes = [shapes] * count
    listed: list[Any] = (
        [x for x in shapes if x is not None] if isinstance(shapes, Sequence) else [None]
    )
    if not all(map(_is_shape, listed)):
        raise BadRequest(
            f'shapes must hold a shape for each operand, such as [("n", 64), (64,)],'
            f" not {brief(shapes)}"
        )
    return [[Axis(x) if isinstance(x, str) else Axis("", x) for x in shape] for shape in listed]


def _is_range(span: Any) -> bool:
    is_pair = isinstance(span, list | tuple) and len(span) == 2
    return (
        is_pair and all(isinstance(x, int | float) for x in span) and 0 < span[1] - span[0] < np.inf
    )


def read_ranges(within: Any, count: int) -> Sequence[Range | None]:
    ranges = [within] * count if within is None or _is_range(within) else within
    is_list = isinstance(ranges, Sequence) and len(ranges) == count
    if not is_list or not all(x is None or _is_range(x) for x in ranges):
        raise BadRequest(
            "within must be (low, high), with low below high and both finite, or hold that or"
            f" None for each operand, not {brief(within)}"
        )
    return list(ranges)
