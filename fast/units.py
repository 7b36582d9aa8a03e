"""A product as a matrix unit takes it. float64 holds every product, and every block's sum."""

from math import prod

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, as_float64, bits_of, finish
from gradlaw.fast.blocks import blocks
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.units import TF32_DROPS, UNITS, Unit

# The exponent of a zero. With that of any other factor, it is below the least of a product.
_OF_A_ZERO = -400


def mma(a: Array, b: Array, c: Array, unit: str) -> Array:
    return by_unit(UNITS[unit][FORMAT_OF[a.dtype]], a, b, c)


@np.errstate(all="ignore")
def by_unit(unit: Unit, a: Array, b: Array, c: Array) -> Array:
    result = bits_of(c).copy().view(c.dtype)
    for block in blocks(c.shape, tuning.BLOCK // unit.length):
        *matrices, down, across = block
        rows, columns = a[*matrices, down], b[*matrices, :, across]
        lines = prod(rows.shape[:-2]) * (rows.shape[-2] + columns.shape[-1])
        depth = max(tuning.BLOCK // (lines * unit.length), 1) * unit.length
        for start in range(0, a.shape[-1], depth):
            panel = slice(start, start + depth)
            left = _read(np.moveaxis(rows[..., panel], -1, 0)[..., None])
            right = _read(np.moveaxis(columns[..., panel, :], -2, 0)[..., None, :])
            result[block] = _carried_on(unit, left, right, result[block])
    return result


def _read(x: Array) -> tuple[Array, Array]:
    """The values, and their exponents."""
    dtype, x = FORMAT_OF[x.dtype], np.ascontiguousarray(x)
    if dtype is float32:
        x = (bits_of(x) >> TF32_DROPS << TF32_DROPS).view(x.dtype)
    values = as_float64(x)
    return values, _exponents(values, dtype)


def _exponents(x: Array, dtype: Format) -> Array:
    found = np.maximum(np.frexp(x)[1] - 1, dtype.min_exponent)
    return np.where(x == 0, _OF_A_ZERO, found).astype(np.int16)


def _carried_on(
    unit: Unit, left: tuple[Array, Array], right: tuple[Array, Array], c: Array
) -> Array:
    """Both operands have k as their first axis."""
    for start in range(0, len(left[0]), unit.length):
        a, of_a, b, of_b = (x[start : start + unit.length] for x in (*left, *right))
        inside = np.zeros(c.shape) if unit.adds_c_last else as_float64(c)
        largest = np.maximum((of_a + of_b).max(0), _exponents(inside, float32))
        steps = np.ldexp(1.0, unit.kept - largest)
        terms = a * b
        terms *= steps
        total = (np.trunc(terms, out=terms).sum(0) + np.trunc(inside * steps)) / steps
        steps = np.ldexp(1.0, unit.fraction_bits - _exponents(total, float32))
        total = finish(np.trunc(total * steps) / steps + 0.0, float32)
        c = finish(total + c, float32) if unit.adds_c_last else total
    return c
