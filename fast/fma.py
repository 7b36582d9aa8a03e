"""a·b + c with one rounding, which numpy lacks."""

from fractions import Fraction

import numpy as np

from gradlaw.fast import double_double as dd
from gradlaw.fast import jit, tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, as_float64, finish
from gradlaw.fast.blocks import in_chunks
from gradlaw.spec.formats import Format, float32, float64

# With c this many binades from the product, only the sign of the lesser one can count.
_FAR = 200


def rounded_once(a: Array, b: Array, c: Array) -> Array:
    dtype = FORMAT_OF[a.dtype]
    if dtype is float32 and jit.pays(max(a.size, b.size, c.size), tuning.JIT_ELEMENTS):
        result: Array = jit.functions().multiply_add(a, b, c)
        return result
    return in_chunks(lambda *chunks: finish(to_round(dtype, *chunks), dtype), dtype, a, b, c)


def to_round(dtype: Format, a: Array, b: Array, c: Array) -> Array:
    """A float64 that rounds to the same word of this format as a·b + c does."""
    if not (a.ndim or b.ndim or c.ndim):  # numpy would turn each intermediate into a scalar
        return to_round(dtype, a.reshape(1), b, c).reshape(())
    if dtype is float64:
        return _wide(*np.broadcast_arrays(a, b, c))
    product, addend = as_float64(a) * as_float64(b), as_float64(c)  # float64 holds the product
    total: Array = product + addend
    # A second rounding goes wrong only from a midpoint, whose low bits are all zero.
    low_bits = total.view(np.int64) << (dtype.precision + 1 + float64.exponent_bits)
    return total if np.count_nonzero(low_bits) == total.size else _sum_to_odd(product, addend)


def _sum_to_odd(a: Array, b: Array) -> Array:
    """The sum, with its last bit set if anything was lost. A later rounding is then harmless."""
    high, low = dd.exact_sum(a, b)
    inexact = np.abs(low) > 0  # beside an infinity, it is NaN
    toward_zero = high.view(np.int64) - (inexact & (np.signbit(low) != np.signbit(high)))
    return np.asarray(toward_zero | inexact).view(np.float64)


def _wide(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation, scaled so that nothing in it overflows or underflows."""
    (left, left_exponent), (right, right_exponent) = np.frexp(a), np.frexp(b)
    addend, addend_exponent = np.frexp(c)
    scale = left_exponent + right_exponent
    gap = addend_exponent - scale
    product = dd.exact_product(left, right)
    high, low = dd.exact_sum(np.ldexp(addend, np.clip(gap, -_FAR, _FAR)), product.high)
    total = high + _sum_to_odd(low, product.low)
    result = np.ldexp(total, scale)

    product_is_exact = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    only_product, only_addend = c == 0, (gap > _FAR) | ~np.isfinite(c)
    # Scaling into the subnormals would round a second time.
    tiny = (np.abs(result) <= 2.0**float64.min_exponent) & (total != 0)
    tiny &= ~(product_is_exact | only_product | only_addend)
    calls = zip(*(map(Fraction, x[tiny].tolist()) for x in (a, b, c)), strict=True)
    result[tiny] = [float(x * y + z) for x, y, z in calls]
    edges = [product_is_exact, only_product, only_addend]
    return np.asarray(np.select(edges, [a * b + c, a * b, c], result))
