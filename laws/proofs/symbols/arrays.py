"""A numpy array of which one element is watched, as z3's unknown. `fast` runs on it unchanged.

numpy itself gives each result's type. What a cast or a ufunc does to the element is written here.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gradlaw.fast import arrays
from gradlaw.fast.arrays import FORMAT_OF, NUMPY_TYPES
from gradlaw.laws.proofs.prover import Term, z3
from gradlaw.laws.proofs.symbols.floats import is_nan, operation, rounded, value_of, word_of
from gradlaw.spec.formats import Format

_FLOATS = {numpy_type for numpy_type, dtype in FORMAT_OF.items() if dtype.is_float}
_ON_FLOATS: dict[str, Callable[..., Term]] = {
    "add": operation("add"),
    "subtract": operation("sub"),
    "multiply": operation("mul"),
    "divide": operation("div"),
    "absolute": lambda a: z3.fpAbs(a),
    "isnan": lambda a: z3.fpIsNaN(a),
    "greater": operator.gt,
    "not_equal": lambda a, b: z3.fpNEQ(a, b),
}
_ON_UNSIGNED: dict[str, Callable[..., Term]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "right_shift": lambda a, b: z3.LShR(a, b),
    "left_shift": operator.lshift,
    "greater": lambda a, b: z3.UGT(a, b),
}


@dataclass
class _Memory:
    """What the views of an array share. A Boolean has one bit."""

    bits: Term
    computed: tuple[np.dtype[Any], Term] | None = None
    """The float that these bits came from, which spares z3 the way back."""


class Watched(NDArrayOperatorsMixin):
    def __init__(self, dtype: Any, size: int, memory: _Memory) -> None:
        self.dtype, self.size, self._memory = np.dtype(dtype), size, memory
        self.itemsize = self.dtype.itemsize

    @property
    def bits(self) -> Term:
        return self._memory.bits

    @property
    def value(self) -> Term:
        if self._memory.computed and self._memory.computed[0] == self.dtype:
            return self._memory.computed[1]
        return value_of(FORMAT_OF[self.dtype], self.bits)

    def view(self, dtype: Any) -> "Watched":
        if np.dtype(dtype).itemsize != self.itemsize:
            raise TypeError("a view of another width would mix elements")
        return Watched(dtype, self.size, self._memory)

    def astype(self, dtype: Any, *, copy: bool = True) -> "Watched":
        target = np.dtype(dtype)
        if target == self.dtype:
            return Watched(target, self.size, _Memory(**vars(self._memory))) if copy else self
        if target in _FLOATS and self.dtype in _FLOATS:
            return self._result(target, self.value)
        if target.kind != "u" or self.dtype.kind not in "ub":
            raise TypeError(f"no model of a cast from {self.dtype} to {target}")
        width = 8 * target.itemsize
        return self._result(target, z3.Extract(width - 1, 0, z3.ZeroExt(width, self.bits)))

    def _result(self, dtype: np.dtype[Any], term: Term) -> "Watched":
        if dtype not in _FLOATS:
            bits = z3.If(term, z3.BitVecVal(1, 1), 0) if dtype.kind == "b" else term
            return Watched(dtype, self.size, _Memory(bits))
        f = FORMAT_OF[dtype]
        word, free = word_of(f, term), z3.FreshConst(z3.BitVecSort(f.bits), "nan")
        bits = z3.If(z3.And(is_nan(f, word), is_nan(f, free)), free, word)  # a NaN is any NaN
        computed = (dtype, rounded(term, f)) if f.has_infinity else None
        return Watched(dtype, self.size, _Memory(bits, computed))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Watched":
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options:
            raise TypeError(f"no model of {ufunc.__name__}.{method} with {options}")
        kinds = [x.dtype if isinstance(x, Watched) else type(x) for x in inputs]
        *taken, given = ufunc.resolve_dtypes((*kinds, None))
        operands = [self._operand(x, dtype) for x, dtype in zip(inputs, taken, strict=True)]
        model = _ON_FLOATS if taken[0] in _FLOATS else _ON_UNSIGNED
        result = self._result(given, model[ufunc.__name__](*operands))
        if out is None:
            return result
        vars(out._memory).update(vars(result.astype(out.dtype)._memory))
        return out  # type: ignore[no-any-return]

    def _operand(self, x: Any, dtype: np.dtype[Any]) -> Term:
        if not isinstance(x, Watched):
            return z3.BitVecVal(int(dtype.type(operator.index(x))), 8 * dtype.itemsize)
        return x.astype(dtype).value if dtype in _FLOATS else x.astype(dtype).bits

    def __setitem__(self, mask: "Watched", word: int) -> None:
        self._memory.bits = z3.If(mask.bits == 1, self._operand(word, self.dtype), self.bits)
        self._memory.computed = None


def watched(dtype: Format, bits: Term, size: int) -> Any:
    """An array of this size, one of whose elements has these bits."""
    return Watched(NUMPY_TYPES[dtype], size, _Memory(bits))


class _Numpy:
    """numpy, except that a watched array already counts as an array."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def asarray(self, x: Any) -> Any:
        return x if isinstance(x, Watched) else np.asarray(x)


@contextmanager
def watching() -> Iterator[None]:
    """Some other element may be NaN, so the repair of NaNs always runs."""
    with patch.object(arrays, "np", _Numpy()), patch.object(arrays, "has_nan", lambda x: True):
        yield
