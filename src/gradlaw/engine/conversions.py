"""From Python's, numpy's, torch's and JAX's values to words."""

import sys
from collections.abc import Collection
from fractions import Fraction
from importlib import import_module
from numbers import Integral
from typing import Any, cast

import numpy as np

from gradlaw.engine.spellings import instead_of
from gradlaw.fast.arrays import FORMAT_OF, NUMPY_TYPES, Array, bits_of, to_words
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, FormatMismatch, brief
from gradlaw.spec.formats import DTYPES, EVERY_DTYPE, FORMATS, KINDS, Format, boolean, float64
from gradlaw.spec.rounding import Number, holds, number_of
from gradlaw.spec.shapes import Shape
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words


def as_number(value: object) -> Number | None:
    """The value, if it is a number with no format of its own."""
    if type(value) is int or type(value) is float:
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float | Fraction) and not isinstance(value, np.generic):
        return value
    return None


def as_literal_beside(formats: Collection[Format], operand: object) -> object:
    """numpy's float is a literal beside tensors of another format. Beside its own, it is a word."""
    own = FORMAT_OF.get(operand.dtype) if isinstance(operand, np.generic) else None
    is_literal = own and own.is_float and formats and own not in formats
    return float(cast("float", operand)) if is_literal else operand


def is_array(value: object) -> bool:
    """Whether it is another library's array or scalar."""
    return hasattr(value, "__array__") and hasattr(value, "dtype") and not isinstance(value, Value)


def array_words(value: Any, dtype: Format | None = None) -> Words:
    """An array's words, in its own format or the least kind that holds it, or else in `dtype`."""
    limits.check_shape(tuple(value.shape))
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = _from_torch(torch, value)
    if isinstance(value, np.ma.MaskedArray):
        raise BadCase("a masked array has no words where it is masked; fill it first")
    array = np.asarray(value)
    if not array.dtype.isnative:
        array = array.byteswap().view(array.dtype.newbyteorder())
    if array.dtype.kind in "iub":  # a bool's byte may be any number, if the array is a view
        kinds = (x for x in KINDS.values() if np.can_cast(array.dtype, NUMPY_TYPES[x]))
        if kind := next(kinds, None):
            return to_words(
                np.asarray(bits_of(array) != 0 if kind is boolean else array, kind.name)
            )
    if array.dtype in FORMAT_OF:
        return to_words(array)
    if dtype and array.dtype.kind == "u":
        return _words(dtype, array.shape, array.reshape(-1).tolist())
    raise FormatMismatch(
        f"an array of {array.dtype} is in none of the formats ({', '.join(DTYPES)});"
        " gradlaw.tensor(array, dtype) converts an array of integers to one"
    )


def _from_torch(torch: Any, tensor: Any) -> Any:
    tensor = tensor.detach().cpu().clone()  # a clone has real memory, with no lazy zero or sign
    dtype = EVERY_DTYPE.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None or not dtype.is_float:
        if tensor.is_floating_point():
            raise FormatMismatch(f"{tensor.dtype} is none of the formats ({', '.join(FORMATS)})")
        return tensor
    # torch hands numpy no bfloat16 or float8, so the words cross as integers.
    return tensor.view(getattr(torch, f"int{dtype.bits}")).numpy().view(NUMPY_TYPES[dtype])


def nested_words(values: object, dtype: Format | None = None) -> Words:
    """A number or nested lists of numbers, each rounded once: by default to float64 or bool."""
    shape = _leading_shape(values)
    limits.check_shape(shape)
    level = [values]
    for extent in shape:
        rows = [_as_row(row) for row in level]
        if any(row is None or len(row) != extent for row in rows):
            raise BadCase(f"the nested lists are ragged: the first ones have shape {list(shape)}")
        level = [element for row in rows for element in row]
    if dtype is None:
        dtype = boolean if level and all(isinstance(x, bool | np.bool) for x in level) else float64
    return _words(dtype, shape, [_element(value, dtype) for value in level])


def _words(dtype: Format, shape: Shape, numbers: list[Number]) -> Words:
    for number in () if dtype.name in FORMATS else numbers:
        if not holds(dtype, number):
            raise FormatMismatch(f"{dtype} does not hold {brief(number)}; `cast` converts a tensor")
    return Words.of_numbers(dtype, shape, numbers)


def _as_row(value: Any) -> Any:
    if isinstance(value, list | tuple | range) or (is_array(value) and value.shape):
        return value
    return None


def _leading_shape(values: object) -> Shape:
    shape: Shape = ()
    while (row := _as_row(values)) is not None and len(shape) <= limits.HIGHEST_RANK:
        if is_array(row):
            return (*shape, *row.shape)
        shape += (len(row),)
        values = row[0] if len(row) else None
    return shape


def _element(value: object, dtype: Format) -> Number:
    number = as_number(value)
    if number is not None:
        return number
    if _as_row(value) is not None:
        raise BadCase("the nested lists are ragged: a list stands among numbers")
    if is_array(value):
        words = array_words(value, dtype)
        return number_of(words.dtype, words.unpack()[0])
    if isinstance(value, Value):
        raise BadCase(f"a list of tensors would lose their gradients{instead_of('stack')}")
    raise BadCase(f"{brief(value)} is not a number")


def to_torch(array: Array) -> Any:
    """On the same memory. torch takes no bfloat16 or float8, so the words cross as integers."""
    torch = import_module("torch")
    if not (dtype := getattr(torch, name := FORMAT_OF[array.dtype].name, None)):
        raise FormatMismatch(f"torch has no type for {name}; `cast` converts")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
