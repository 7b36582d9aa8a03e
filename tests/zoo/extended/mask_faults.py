"""Faults in the kinds, the comparisons, and the ops that take a mask."""

import numpy as np

from zoo.engine import BFLOAT16, NARROW, Var, wide
from zoo.extended.library import Extended
from zoo.planting import Call, changed, fault, values

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

# Integers and casts


@fault("kinds and casts", "add", "int64", lambda draw: Call(draw.of([2**53]), 1))
class AnIntegerLiteralIsAddedInFloat64(Extended):
    def add(self, a, b):
        y = super().add(a, b)
        if y.dtype != INT64 or (isinstance(a, Var) and isinstance(b, Var)):
            return y
        a, b = (x.value.astype(np.float64) for x in self.together(a, b))
        return changed(y, np.where(np.abs(a + b) < 2.0**63, (a + b).astype(INT64), y.value))


@fault("kinds and casts", "mul", "int64", lambda draw: Call(draw.of([2**32] * 8), draw.of([3] * 8)))
class VectorProductReadsTheLowHalves(Extended):
    """As `vpmuldq` does."""

    def mul(self, a, b):
        a, b = self.together(a, b)
        if a.dtype != INT64 or a.value.size < 8:
            return super().mul(a, b)
        return Var(a.value.astype(INT32).astype(INT64) * b.value.astype(INT32))


@fault(
    "kinds and casts", "less", "int32", lambda draw: Call(draw.of([2**24]), draw.of([2**24 + 1]))
)
class IntegersAreComparedAsFloat32(Extended):
    def relation(self, name, a, b):
        return super().relation(
            name, *(x.astype(np.float32) if x.dtype == INT32 else x for x in (a, b))
        )


@fault("kinds and casts", "argsort", "int64", values(2**62, -(2**62) - 1, axis=0))
class ComparatorSubtractsItsKeys(Extended):
    """A pair is ordered by the sign of a difference, which wraps."""

    def order(self, array, axis):
        from_first = array - array.take([0], axis) if array.dtype == INT64 and array.size else array
        return super().order(from_first, axis)


@fault("kinds and casts", "cast", "float32", values(*[1.75] * 16, dtype=INT32))
class VectorCastToAnIntegerRounds(Extended):
    def converted(self, array, dtype):
        rounds = array.dtype == np.float32 and dtype == INT32 and array.size >= 16
        return super().converted(np.rint(array) if rounds else array, dtype)


@fault("kinds and casts", "cast", "float64", values(2**40, dtype=INT64))
class CastToInt64SaturatesAt32Bits(Extended):
    def saturated(self, whole, dtype):
        return super().saturated(whole, INT32).astype(dtype)


@fault("kinds and casts", "cast", "int64", values(256, dtype=np.dtype(bool)))
class CastToAMaskReadsTheLowByte(Extended):
    def converted(self, array, dtype):
        narrowed = array.dtype == INT64 and dtype == np.bool_
        return super().converted(array.astype(np.uint8) if narrowed else array, dtype)


# Comparisons and masks


@fault("masks", "greater_equal", "float32", lambda d: Call(d.of([np.nan] * 8), 0.0))
class VectorGreaterEqualIsNotLess(Extended):
    def relation(self, name, a, b):
        if name == "greater_equal" and a.size >= 8:
            return ~super().relation("less", a, b)
        return super().relation(name, a, b)


@fault("masks", "equal", "bfloat16", lambda draw: Call(draw.of([-0.0]), draw.of([0.0])))
class Bfloat16ZerosAreUnequal(Extended):
    """It compares the words, once it has ruled out a NaN."""

    def relation(self, name, a, b):
        result = super().relation(name, a, b)
        if name == "equal" and a.dtype == BFLOAT16:
            return result & (a.view(np.uint16) == b.view(np.uint16))
        return result


@fault("masks", "isnan", "float16", values(-np.nan))
class HalfIsnanKeepsTheSignBit(Extended):
    def isnan(self, x):
        y = super().isnan(x)
        return changed(y, y.value & (x.value.view(np.int16) > 0)) if x.dtype in NARROW else y


@fault("masks", "where", "float16", lambda d: Call(np.array([True]), d.of([1]), d.of([np.inf])))
class HalfWhereBlendsItsBranches(Extended):
    def where(self, mask, a, b):
        y = super().where(mask, a, b)
        if y.dtype not in NARROW:
            return y
        other = wide(super().where(mask, b, a).value)
        return changed(y, np.where(np.isfinite(other), y.value, np.nan))


@fault("masks", "where", "float32", lambda d: Call(np.array([[True], [False]]), d(2, 32), 0.0))
class WideWhereTilesAColumnMask(Extended):
    """It finds the mask's element by a remainder, which suits only leading axes."""

    def stretched_mask(self, mask, shape):
        if mask.size and shape and shape[-1] >= 32:
            return np.resize(mask, shape)
        return super().stretched_mask(mask, shape)


@fault("masks", "tril", "float32", lambda draw: Call(draw(40, 40), diagonal=3))
class TrilClearsTilesAboveTheMainDiagonal(Extended):
    def tril(self, x, diagonal):
        rows, columns = (np.arange(extent) // 32 for extent in x.shape[-2:])
        return self.only(columns <= rows[:, None], super().tril(x, diagonal))
