"""A tensor read out: as Python's numbers, as another library's array, and as text."""

import sys
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from gradlaw.engine import conversions
from gradlaw.engine.taped import Taped, differentiating
from gradlaw.fast.arrays import Array, bits_of, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.spec.errors import BadCase, BadRank
from gradlaw.spec.formats import INTEGERS
from gradlaw.spec.rounding import decimal, number_of
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.words import Words

_ON_THE_CPU = (1, 0)


class Readings(Taped):
    __slots__ = ()

    def _stored(self) -> Words:
        return self._kernels.store(self._data)

    def _require_a_constant(self, taker: str, explicit: str) -> None:
        """`math.exp(x)` and `numpy.dot(x, w)` read a tensor unseen, and a term would go missing."""
        if differentiating(self) or (self.is_being_recorded and self.dtype.is_float):
            raise BadCase(
                f"{taker} would drop the gradient of a tensor that is being differentiated or"
                f" recorded; use gradlaw's ops, or {explicit} if it is meant as a constant"
            )

    def _exported(self) -> Array:
        self._require_a_constant("another library", "x.numpy()")
        return self.numpy()

    @property
    def words(self) -> tuple[int, ...]:
        """Every element's bit pattern, flat and in row-major order."""
        return tuple(self._stored().unpack())

    def tolist(self) -> Any:
        """Nested lists of Python floats, integers or bools, which hold every value exactly."""
        return _nested([number_of(self.dtype, word) for word in self.words], self.shape)

    def numpy(self) -> Array:
        """A new array with the same words."""
        array: Array = self._data if self._kernels is FAST else to_array(self._stored())
        return bits_of(array).copy().view(array.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor is immutable, so numpy can only have a copy of it")
        return self._exported() if dtype is None else self._exported().astype(dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """A copy. numpy exports no bfloat16 or float8, so those need torch."""
        array = self._exported()
        return (conversions.to_torch(array) if array.dtype.isbuiltin == 2 else array).__dlpack__(
            **options
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _ON_THE_CPU

    def __bool__(self) -> bool:
        if prod(self.shape) != 1:
            raise BadRank(
                f"a tensor of shape {list(self.shape)} is not one number, and has no one truth;"
                " write x.numpy().any() or .all(), or choose by gl.where"
            )
        return bool(self.item())

    def __float__(self) -> float:
        self._require_a_constant("float(x), as in math.exp(x),", "x.item()")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        """numpy asks this of any index first, and would take a mask or [1] for a number."""
        if self.dtype not in INTEGERS or self.shape:
            what = Signature(self.dtype, self.shape)
            raise TypeError(f"a tensor of {what} is no integer; write int(x)")
        return int(self)

    def item(self) -> float:
        """Its one element, as a Python float, integer or bool."""
        if len(words := self.words) != 1:
            raise BadRank(f"a tensor of shape {list(self.shape)} is not one number; see .tolist()")
        return number_of(self.dtype, words[0])

    def __repr__(self) -> str:
        words = self._stored()
        if words.size > 64:
            return f"<tensor {words!r}>"
        shown = _in_rows([decimal(self.dtype, x) for x in words.unpack()], self.shape, "tensor(")
        on = "" if self.on == FAST.name else f", on={self.on!r}"
        return f"{shown}, {self.dtype}{on})"

    def __format__(self, spec: str) -> str:
        """With a spec such as `.3f`, each element in it."""
        if not spec:
            return repr(self)
        return _in_rows([format(number_of(self.dtype, x), spec) for x in self.words], self.shape)


def _nested(flat: list[Any], shape: Shape) -> Any:
    if len(shape) <= 1:
        return flat if shape else flat[0]
    length = len(flat) // shape[0] if shape[0] else 0
    return [_nested(flat[row * length : (row + 1) * length], shape[1:]) for row in range(shape[0])]


def _in_rows(texts: Sequence[str], shape: Shape, before: str = "") -> str:
    """`before` is what the first line starts with."""
    width = max(map(len, texts), default=0) * (prod(shape[:-1]) > 1)
    cells = np.array([text.rjust(width) for text in texts], object).reshape(shape)
    return before + np.array2string(
        cells,
        sys.maxsize,
        separator=", ",
        prefix=before,
        formatter={"all": str},
        threshold=sys.maxsize,
    )
