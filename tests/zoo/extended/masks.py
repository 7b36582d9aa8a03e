"""The kinds, the comparisons, and the ops that take a mask."""

import numpy as np

from zoo.engine import Var, is_kind, wide
from zoo.tuned import Tuned


class Masks(Tuned):
    kinds = ("bool", "int32", "int64")

    def literal(self, number, dtype):
        return Var(np.array(number, dtype)) if is_kind(dtype) else super().literal(number, dtype)

    def together(self, *operands, shape=()):
        """Tensors and literals as tensors of one shape."""
        tensors = [x for x in operands if isinstance(x, Var)]
        dtype = tensors[0].dtype if tensors else np.dtype(np.float64)
        shape = np.broadcast_shapes(shape, *(x.shape for x in tensors))
        operands = [x if isinstance(x, Var) else self.literal(x, dtype) for x in operands]
        return [x if x.shape == shape else self.broadcast_to(x, shape) for x in operands]

    # Casts

    def cast(self, x, dtype):
        if is_kind(x.dtype) or is_kind(dtype):
            return Var(self.converted(wide(x.value), dtype))
        return super().cast(x, dtype)

    def converted(self, array, dtype):
        if dtype == np.bool_:
            return array != 0
        if not is_kind(array.dtype):
            return self.saturated(np.trunc(array.astype(np.float64)), dtype)
        if is_kind(dtype) or dtype == np.float64:
            return array.astype(dtype)
        # One sticky bit stands for those that float64 would round away.
        whole = array.astype(np.int64)
        sticky = np.where(whole & 0x7FF, whole & ~0x7FF | 0x800, whole)
        is_exact = np.abs(whole.astype(np.float64)) < 2**53
        return self.rounded(np.where(is_exact, whole, sticky).astype(np.float64), dtype)

    def saturated(self, whole, dtype):
        ends = np.iinfo(dtype)
        inside = np.where(np.abs(whole) < -float(ends.min), whole, 0).astype(dtype)
        return np.where(whole >= ends.max, ends.max, np.where(whole <= ends.min, ends.min, inside))

    # Comparisons

    def relation(self, name, a, b):
        return getattr(np, name)(wide(a), wide(b))

    def compared(self, name, a, b):
        return Var(self.relation(name, *(x.value for x in self.together(a, b))))

    def equal(self, a, b):
        return self.compared("equal", a, b)

    def not_equal(self, a, b):
        return self.compared("not_equal", a, b)

    def less(self, a, b):
        return self.compared("less", a, b)

    def less_equal(self, a, b):
        return self.compared("less_equal", a, b)

    def greater(self, a, b):
        return self.compared("greater", a, b)

    def greater_equal(self, a, b):
        return self.compared("greater_equal", a, b)

    def isnan(self, x):
        return Var(np.isnan(wide(x.value)))

    def isinf(self, x):
        return Var(np.isinf(wide(x.value)))

    def logical_and(self, a, b):
        return Var(a.value & b.value)

    def logical_or(self, a, b):
        return Var(a.value | b.value)

    def logical_not(self, x):
        return Var(~x.value)

    # Choosing

    def where(self, mask, a, b):
        a, b = self.together(a, b, shape=mask.shape)
        return self.choose(self.stretched_mask(mask.value, a.shape), a, b)

    def stretched_mask(self, mask, shape):
        return np.broadcast_to(mask, shape)

    def on_and_below(self, rows, columns, diagonal):
        return np.arange(columns) - np.arange(rows)[:, None] <= diagonal

    def tril(self, x, diagonal):
        return self.only(self.on_and_below(*x.shape[-2:], diagonal), x)

    def triu(self, x, diagonal):
        return self.only(~self.on_and_below(*x.shape[-2:], diagonal - 1), x)
