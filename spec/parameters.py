"""The types of parameter, their domains, and how a caller's value becomes one."""

import operator
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Annotated, Any, Literal, get_args, get_origin

from gradlaw.spec.errors import BadCase, TooLarge, brief, unknown
from gradlaw.spec.formats import Format, float64, format_named
from gradlaw.spec.rounding import float_of, word_of

Integers = tuple[int, ...]
ForEachAxis = int | Integers
"""One number for all the axes that a window slides over, or one for each."""

# A domain tells the generators what to draw. The shape rule alone decides what is refused.
Axis = Annotated[int, "an axis, which may count from the end"]
Extent = Annotated[int, "the extent of a new axis"]
Start = Annotated[int, "where a range starts"]
Length = Annotated[int, "the length of a range that lies inside the axis"]
Room = Annotated[int, "an extent that holds the axis from `start` on"]
Size = Annotated[int, "the lanes of a window"]
Lanes = Annotated[int, "the extent of the next axis"]
Span = Annotated[int, "an extent that has as many windows as the axis has elements"]
Stride = Annotated[int, "the step from window to window"]
Dilation = Annotated[int, "the step from lane to lane"]
Padding = Annotated[int, "the lanes added at each end"]
Epsilon = Annotated[float, "a small number that is not negative"]
Picks = Annotated[Integers, "indices into the axis"]
Places = Annotated[Integers, "for each slice, an index into `extent`"]
Targets = Annotated[Integers, "for each row, an index into it"]
Permutation = Annotated[Integers, "each axis, once"]
NewAxes = Annotated[Integers, "the axes of the result that the operand lacks"]
Regrouping = Annotated[Integers, "a shape of as many elements"]
Reduction = Annotated[Integers, "a shape that broadcasts to the operand's"]
Expansion = Annotated[Integers, "a shape that the operand broadcasts to"]
Strides = Annotated[ForEachAxis, "the steps from window to window"]
Dilations = Annotated[ForEachAxis, "the steps from lane to lane"]
Paddings = Annotated[ForEachAxis, "the lanes at each end"]
Overhangs = Annotated[ForEachAxis, "further elements at the far end, fewer than a step"]
Groups = Annotated[int, "a number that divides the channels and the filters"]
Divisor = Annotated[int, "a number that divides the channels"]
Diagonal = Annotated[int, "a diagonal: 0 is the main one, and those above it are positive"]
Correction = Annotated[float, "what is taken from a count"]
Share = Annotated[float, "a number from 0 to 1"]
Scale = Annotated[float | None, "a factor, or None for the usual one"]
Ignored = Annotated[int | None, "a target that does not count, or None"]
Approximation = Literal["none", "tanh"]


def integer(value: Any) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise BadCase(f"{brief(value)} is not an integer") from None
    if number.bit_length() > 62:
        raise TooLarge(f"{brief(number)} is past the limit of 2^62")
    return number


def integers(values: Any) -> Integers:
    try:
        if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
            raise TypeError
        listed = tuple(values)
        is_plain = set(map(type, listed)) == {int} and max(map(abs, listed)).bit_length() <= 62
        return listed if is_plain else tuple(map(integer, listed))
    except TypeError:
        raise BadCase(f"{brief(values)} is not a list of integers") from None


def real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise BadCase(f"{brief(value)} is not a number")
    if isinstance(value, int | Fraction):  # `float` raises where these overflow
        return float_of(float64, word_of(float64, value))
    return float(value)


def _truth(value: Any) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):  # numpy's is no subclass of Python's
        raise BadCase(f"{brief(value)} is neither true nor false")
    return bool(value)


def _for_each_axis(value: Any) -> ForEachAxis:
    listed = integers(value) if isinstance(value, list | tuple) else (integer(value),)
    return listed[0] if len(set(listed)) == 1 and len(listed) <= 2 else listed


def _one_of(choices: tuple[str, ...], value: object) -> object:
    if not (isinstance(value, str) and value in choices):
        raise BadCase(unknown("value", value, choices))
    return value


def as_format(dtype: object) -> Format:
    """A format, from itself, its name, or numpy's, torch's or JAX's type for it."""
    is_a_type = isinstance(dtype, type) or hasattr(dtype, "itemsize")
    return format_named(getattr(dtype, "__name__", str(dtype)) if is_a_type else dtype)


_READERS: dict[object, Callable[[Any], object]] = {
    int: integer,
    Integers: integers,
    float: real,
    Format: as_format,
    bool: _truth,
    ForEachAxis: _for_each_axis,
    int | None: lambda value: None if value is None else integer(value),
    float | None: lambda value: None if value is None else real(value),
}


def reader_of(domain: Any) -> Callable[[Any], object]:
    if get_origin(domain) is Literal:
        return partial(_one_of, get_args(domain))
    return _READERS[get_args(domain)[0] if get_origin(domain) is Annotated else domain]


def plain(value: object) -> object:
    """A parameter as JSON holds it."""
    if isinstance(value, Format):
        return value.name
    return list(value) if isinstance(value, tuple) else value
