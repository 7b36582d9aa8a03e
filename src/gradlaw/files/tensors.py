"""Tensors and their elements, from JSON."""

import math
import re
from typing import Any

from gradlaw.files.fields import member, only_known, typed, whole, within
from gradlaw.files.json_text import NegativeZero
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, brief, several
from gradlaw.spec.formats import Format, boolean, float64, format_named
from gradlaw.spec.parameters import integers
from gradlaw.spec.rounding import convert, holds, word_of, wrapped
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

_WORD = re.compile(r"0[xX][0-9a-fA-F]+")
_NAMED = re.compile(r"[+-]?(inf|infinity|nan)", re.IGNORECASE | re.ASCII)


def read_element(element: object, dtype: Format) -> int:
    """A word as it stands; a number read as float64, then rounded once. A kind rounds nothing."""
    if not dtype.is_float:
        return _read_truth(element) if dtype is boolean else _read_integer(element, dtype)
    if isinstance(element, str):
        if _WORD.fullmatch(element):
            if len(element) != 2 + dtype.bits // 4:
                raise BadCase(
                    f"{brief(element)} is not a {dtype} word of {dtype.bits // 4} hex digits"
                )
            return int(element, 16)
        if _NAMED.fullmatch(element):
            if not holds(dtype, float(element)):
                raise BadCase(f"{dtype} has no NaN")
            return word_of(dtype, float(element))
    elif isinstance(element, NegativeZero):
        return word_of(dtype, -0.0)
    elif isinstance(element, int | float) and not isinstance(element, bool):
        return convert(float64, dtype, word_of(float64, element))
    elif element is None:
        raise BadCase('null could mean NaN or an infinity; write "nan", "inf" or "-inf"')
    raise BadCase(
        f"{brief(element)} is not an element: write a number, a word such as"
        f' "{dtype.hex(dtype.one)}", "inf", "-inf" or "nan"'
    )


def _read_truth(element: object) -> int:
    if not isinstance(element, bool):
        raise BadCase(f"{brief(element)} is not a bool: write true or false")
    return int(element)


def _read_integer(element: object, kind: Format) -> int:
    is_whole = element.is_integer() if isinstance(element, float) else not isinstance(element, bool)
    if not (isinstance(element, int | float) and is_whole):
        raise BadCase(f"{brief(element)} is not an {kind}: write a whole number, with no quotes")
    if not ~kind.largest <= element <= kind.largest:
        raise BadCase(f"{brief(element)} is outside {kind}: {~kind.largest} to {kind.largest}")
    if isinstance(element, float) and abs(element) >= 2**float64.precision:
        raise BadCase(f"{element} may have been rounded: write it in digits alone")
    return wrapped(kind, int(element))


def read_signature(document: dict[str, Any]) -> tuple[Format, Shape]:
    name, extents = member(document, "dtype", str), member(document, "shape", list)
    with within("dtype"):
        dtype = format_named(name)
    with within("shape"):
        shape = integers(whole(extents))
        if any(extent < 0 for extent in shape):
            raise BadCase("an extent cannot be negative")
        limits.check_shape(shape)
    return dtype, shape


def read_tensor(document: object) -> tuple[Words, frozenset[int]]:
    """The words, and the flat positions at which a NaN was written with no particular word."""
    fields = typed(document, dict)
    only_known(fields, ("dtype", "shape", "data"))
    dtype, shape = read_signature(fields)
    with within("data"):
        if "data" not in fields:
            raise BadCase("this field is missing")
        elements = _flattened(fields["data"], shape)
        words: list[int] = []
        try:
            for element in elements:
                words.append(read_element(element, dtype))
        except BadCase:
            with within(f"[{len(words)}]"):
                raise
    any_nan = frozenset(
        position
        for position, word in enumerate(words)
        if word == dtype.nan and dtype.is_nan(word) and not _WORD.fullmatch(str(elements[position]))
    )
    return Words.pack(dtype, shape, words), any_nan


def _flattened(data: object, shape: Shape) -> list[Any]:
    """Flat data as it is, and nested data if it is nested as the shape says."""
    if isinstance(data, list) and not (data and isinstance(data[0], list)):
        if len(data) != math.prod(shape):
            held = several(math.prod(shape), "element")
            raise BadCase(f"shape {list(shape)} has {held}, not {len(data)}")
        return data
    level = [data]
    for extent in shape:
        if any(not isinstance(row, list) or len(row) != extent for row in level):
            raise BadCase(f"the nesting does not match shape {list(shape)}")
        level = [element for row in level for element in typed(row, list)]
    return level
