"""What numpy's users expect of a tensor. All of it is spelled in the spec's ops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np

from gradlaw.engine import conversions
from gradlaw.engine.indexing import indexed
from gradlaw.engine.spellings import instead_of
from gradlaw.spec import ops
from gradlaw.spec.declaration import OpFunction
from gradlaw.spec.errors import BadCase, BadExtent, FormatMismatch, brief
from gradlaw.spec.families import having
from gradlaw.spec.formats import boolean
from gradlaw.spec.parameters import integers
from gradlaw.spec.shapes import resolve_axes
from gradlaw.spec.values import V, Value

__all__ = ["mean", "sum"]

Axes = int | Sequence[int] | None

_OF_OPERATORS = {
    **{name: name for name in ("add", "remainder", "matmul", *having(ops.Comparison))},
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "power": "pow",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
}


def _reduced(x: V, axis: Axes, keepdims: bool, whole: OpFunction, along: OpFunction) -> V:
    """Several axes are one long one, in row-major order, so that there is one sum and no more."""
    if axis is None or not isinstance(x, Value):
        return ops.reshape(whole(x), shape=(1,) * len(x.shape)) if keepdims else whole(x)
    rank = len(x.shape)
    axes = sorted(resolve_axes(integers(axis if isinstance(axis, Sequence) else [axis]), rank))
    if len(axes) == 1:
        y = along(x, axis=axes[0])
    else:
        kept = [at for at in range(rank) if at not in axes]
        rows = (*(x.shape[at] for at in kept), prod(x.shape[at] for at in axes))
        y = along(ops.reshape(ops.permute(x, axes=kept + axes), shape=rows), axis=-1)
    with_ones = [1 if at in axes else extent for at, extent in enumerate(x.shape)]
    return ops.reshape(y, shape=with_ones) if keepdims else y


def _refuse(op: str, more: Sequence[object], named: Mapping[str, object]) -> None:
    """`numpy.sum(x)` calls the method with `out=None`."""
    if more or any(value is not None for value in named.values()):
        raise BadCase(f"{op}: it takes a tensor, axis= and keepdims=, not {brief([*more, *named])}")


def sum(
    x: V | None = None, /, axis: Axes = None, *more: None, keepdims: bool = False, **named: None
) -> V:
    """One ordered sum of every element, or of those along `axis`, which may be several."""
    _refuse("sum", more, named)
    return _reduced(cast("V", x), axis, keepdims, ops.sum, ops.sum_along)


def mean(
    x: V | None = None, /, axis: Axes = None, *more: None, keepdims: bool = False, **named: None
) -> V:
    """That sum, divided by its count."""
    _refuse("mean", more, named)
    return _reduced(cast("V", x), axis, keepdims, ops.mean, ops.mean_along)


def _product(tensor: V, a: Any, b: Any) -> V:
    """A vector is a row on the left and a column on the right, and that axis is then dropped."""
    a, b = (
        tensor.leaf(conversions.array_words(x)) if conversions.is_array(x) else x for x in (a, b)
    )
    is_row, is_column = (isinstance(x, Value) and len(x.shape) == 1 for x in (a, b))
    y: V = ops.matmul(
        ops.unsqueeze(a, axis=0) if is_row else a, ops.unsqueeze(b, axis=1) if is_column else b
    )
    y = ops.squeeze(y, axis=-2) if is_row else y
    return ops.squeeze(y, axis=-1) if is_column else y


def _is_comparable(other: object) -> bool:
    """A list is, so that it is refused as an operand, and is not silently unequal."""
    return isinstance(other, Value | Real | list | tuple) or conversions.is_array(other)


def _unless_counting(operator: Callable[[Any, object], Any]) -> Callable[[V, object], V]:
    """numpy counts by `sum(masks)` and `mask * 1.0`. Here the number would become a bool."""

    def checked(x: V, other: object) -> V:
        if x.dtype is boolean and isinstance(other, Real) and not isinstance(other, bool):
            raise FormatMismatch("a mask is no number; write gl.cast(mask, dtype)")
        return cast("V", operator(x, other))

    return checked


class Manners(Value):
    __slots__ = ()

    sum, mean = sum, mean
    __add__, __radd__ = _unless_counting(Value.__add__), _unless_counting(Value.__radd__)
    __mul__, __rmul__ = _unless_counting(Value.__mul__), _unless_counting(Value.__rmul__)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Self:
        """With its axes in reverse order."""
        return ops.permute(self, axes=list(range(self.ndim))[::-1])

    def reshape(self, *shape: Any) -> Self:
        """As `reshape(2, 3)` or `reshape((2, 3))`. One extent may be -1, and is worked out."""
        extents = integers(
            shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
        )
        if -1 in extents:
            known, size = -prod(extents), prod(self.shape)
            if extents.count(-1) > 1 or known <= 0 or size % known:
                raise BadExtent(f"no one shape {list(extents)} holds those of {list(self.shape)}")
            extents = tuple(size // known if extent == -1 else extent for extent in extents)
        return ops.reshape(self, shape=extents)

    def __eq__(self, other: object) -> Any:
        return ops.equal(self, other) if _is_comparable(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return ops.not_equal(self, other) if _is_comparable(other) else NotImplemented

    __hash__ = object.__hash__

    def __matmul__(self, other: object) -> Self:
        return _product(self, self, other)

    def __rmatmul__(self, other: object) -> Self:
        return _product(self, other, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **named: Any) -> Any:  # type: ignore[override]
        """`array + x` comes here too. Any other function of numpy's would drop the gradient."""
        name = _OF_OPERATORS.get(ufunc.__name__)
        if name is None or method != "__call__" or named:
            called = ufunc.__name__ + f".{method}" * (method != "__call__")
            raise TypeError(
                f"numpy's {called}{' in place' * ('out' in named)} takes no tensor, only x.numpy(),"
                f" which has no gradient{instead_of(called)}"
            )
        if name in ("add", "mul") and operands[1] is self:
            return getattr(self, f"__r{name}__")(operands[0])
        if name in having(ops.Comparison):  # for these alone, numpy makes an array of its scalar
            operands = tuple(x[()] if isinstance(x, np.ndarray) else x for x in operands)
        return _product(self, *operands) if name == "matmul" else getattr(ops, name)(*operands)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length; .item() gives its number")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key: object) -> Self:
        return indexed(self, key)

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError("a tensor is immutable; gl.where and gl.put_at give a changed one")

    def __round__(self, digits: int | None = None) -> NoReturn:
        raise TypeError("write gl.round(x), or round(x.item(), digits)")

    def __floordiv__(self, other: object) -> NoReturn:
        raise TypeError("a tensor has no //; write gl.floor(a / b)")

    __rfloordiv__ = __floordiv__

    def __xor__(self, other: object) -> NoReturn:
        raise TypeError("a tensor has no ^; write a ** b for a power, and a != b for masks")

    def __pos__(self) -> Self:
        return self

    if not TYPE_CHECKING:  # or mypy would let every misspelling pass

        def __getattr__(self, name):
            raise AttributeError(f"a tensor has no {brief(name)}{instead_of(name)}")
