"""The four types of parameter, and how a caller's value becomes one."""

import operator
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

from gradlaw.spec.errors import BadCase, TooLarge, brief
from gradlaw.spec.formats import Format, float64, format_named
from gradlaw.spec.rounding import float_of, word_of

Integers = tuple[int, ...]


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
        return tuple(map(integer, values))
    except TypeError:
        raise BadCase(f"{brief(values)} is not a list of integers") from None


def real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise BadCase(f"{brief(value)} is not a number")
    if isinstance(value, int | Fraction):  # `float` raises where these overflow
        return float_of(float64, word_of(float64, value))
    return float(value)


def as_format(dtype: object) -> Format:
    """A format, from itself, its name, or numpy's, torch's or JAX's type for it."""
    is_a_type = isinstance(dtype, type) or hasattr(dtype, "itemsize")
    return format_named(getattr(dtype, "__name__", str(dtype)) if is_a_type else dtype)


READERS: dict[object, Callable[[Any], object]] = {
    int: integer,
    Integers: integers,
    float: real,
    Format: as_format,
}


def plain(value: object) -> object:
    """A parameter as JSON holds it."""
    if isinstance(value, Format):
        return value.name
    return list(value) if isinstance(value, tuple) else value
