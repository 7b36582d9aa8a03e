"""The scalar ops that IEEE 754 fixes. Each lists its special cases, then rounds the exact result.

No host float is used: libm misrounds, and any loaded library can switch on flush-to-zero.
"""

from math import isqrt

from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import exact_value, infinity, round_ratio, round_scaled, scaled, word_of


def neg(f: Format, a: int) -> int:
    return f.nan if f.is_nan(a) else a ^ f.sign_bit


def absolute(f: Format, a: int) -> int:
    return f.nan if f.is_nan(a) else a & f.magnitude_mask


def add(f: Format, a: int, b: int) -> int:
    if not (f.is_finite(a) and f.is_finite(b)):
        if f.is_nan(a) or f.is_nan(b) or a ^ b == f.sign_bit:
            return f.nan
        return b if f.is_finite(a) else a
    (left, left_exponent), (right, right_exponent) = scaled(f, a), scaled(f, b)
    exponent = left_exponent if left_exponent < right_exponent else right_exponent
    left <<= left_exponent - exponent
    right <<= right_exponent - exponent
    total = (-left if a & f.sign_bit else left) + (-right if b & f.sign_bit else right)
    if total == 0:
        return a & b & f.sign_bit  # only -0.0 + -0.0 is negative
    return round_scaled(f, total < 0, abs(total), exponent)


def sub(f: Format, a: int, b: int) -> int:
    return add(f, a, neg(f, b))


def mul(f: Format, a: int, b: int) -> int:
    negative = f.is_negative(a ^ b)
    if not (f.is_finite(a) and f.is_finite(b)):
        if f.is_nan(a) or f.is_nan(b) or f.is_zero(a) or f.is_zero(b):
            return f.nan
        return infinity(f, negative)
    (left, left_exponent), (right, right_exponent) = scaled(f, a), scaled(f, b)
    return round_scaled(f, negative, left * right, left_exponent + right_exponent)


def fma(f: Format, a: int, b: int, c: int) -> int:
    if not (f.is_finite(a) and f.is_finite(b)) or f.is_zero(a) or f.is_zero(b):
        return add(f, mul(f, a, b), c)  # such a product is exact
    if not f.is_finite(c):
        return f.nan if f.is_nan(c) else c
    total = exact_value(f, a) * exact_value(f, b) + exact_value(f, c)
    return word_of(f, total)


def div(f: Format, a: int, b: int) -> int:
    negative = f.is_negative(a ^ b)
    if f.is_nan(a) or f.is_nan(b):
        return f.nan
    if (f.is_infinite(a) and f.is_infinite(b)) or (f.is_zero(a) and f.is_zero(b)):
        return f.nan
    if f.is_infinite(a) or f.is_zero(b):
        return infinity(f, negative)
    if f.is_infinite(b):
        return f.sign_bit if negative else 0
    (top, top_exponent), (bottom, bottom_exponent) = scaled(f, a), scaled(f, b)
    return round_ratio(f, negative, top, bottom, top_exponent - bottom_exponent)


def sqrt(f: Format, a: int) -> int:
    if f.is_zero(a):
        return a
    if f.is_nan(a) or f.is_negative(a):
        return f.nan
    if f.is_infinite(a):
        return a
    significand, exponent = scaled(f, a)
    # Scaled so that the exponent is even and the root has bits to spare.
    shift = 2 * (f.precision + 2) + exponent % 2
    root = isqrt(significand << shift)
    inexact = root * root != significand << shift
    return round_scaled(f, False, root << 1 | inexact, (exponent - shift) // 2 - 1)


def rsqrt(f: Format, a: int) -> int:
    if f.is_zero(a):
        return infinity(f, f.is_negative(a))
    if f.is_nan(a) or f.is_negative(a):
        return f.nan
    if f.is_infinite(a):
        return 0
    significand, exponent = scaled(f, a)
    shift = 4 * (f.precision + 1) + exponent % 2
    root = isqrt((1 << shift) // significand)
    inexact = root * root * significand != 1 << shift
    return round_scaled(f, False, root << 1 | inexact, -(exponent + shift) // 2 - 1)


def beats(f: Format, a: int, b: int) -> bool:
    """Whether b takes the maximum from a: it is greater, or it is NaN and a is not."""
    if f.is_nan(a) or f.is_nan(b):
        return not f.is_nan(a)
    return f.ordinal(b) > f.ordinal(a)
