"""The formats in z3's theory of floating point, which knows nothing of gradlaw's rounding."""

from collections.abc import Callable

from gradlaw.laws.proofs.prover import Term, z3
from gradlaw.spec.formats import Format, float64


def sort_of(dtype: Format) -> Term:
    return z3.FPSort(dtype.exponent_bits, dtype.fraction_bits + 1)


def rounded(value: Term, dtype: Format) -> Term:
    sort = sort_of(dtype)
    return value if value.sort() == sort else z3.fpFPToFP(z3.RNE(), value, sort)


def operation(name: str) -> Callable[..., Term]:
    """IEEE 754's `add`, `sub`, `mul`, `div` or `sqrt`, to nearest."""
    return lambda *operands: getattr(z3, f"fp{name.title()}")(z3.RNE(), *operands)


def is_nan(dtype: Format, bits: Term) -> Term:
    return z3.fpIsNaN(z3.fpBVToFP(bits, sort_of(dtype))) if dtype.has_infinity else ~bits << 1 == 0


def value_of(dtype: Format, bits: Term) -> Term:
    """What a word stands for: in its own format, or in float64 if z3 has no such format."""
    ieee = z3.fpBVToFP(bits, sort_of(dtype))
    if dtype.has_infinity:
        return ieee
    # The top exponent holds numbers here. Each is twice the number one exponent below.
    below = rounded(z3.fpBVToFP(bits - (1 << dtype.fraction_bits), sort_of(dtype)), float64)
    is_top = z3.Or(z3.fpIsInf(ieee), z3.fpIsNaN(ieee))
    number = z3.If(is_top, below + below, rounded(ieee, float64))
    return z3.If(is_nan(dtype, bits), z3.fpNaN(sort_of(float64)), number)


def word_of(dtype: Format, value: Term) -> Term:
    """The word nearest to a value, and the spec's one NaN for any NaN."""
    nan, nearest = z3.BitVecVal(dtype.nan, dtype.bits), rounded(value, dtype)
    if dtype.has_infinity:
        return z3.If(z3.fpIsNaN(value), nan, z3.fpToIEEEBV(nearest))
    # A large value is halved, rounded, and put one exponent up, so that it can reach the top one.
    half = rounded(value * 0.5, dtype)
    large = z3.fpToIEEEBV(half) + (1 << dtype.fraction_bits)
    overflows = z3.Or(z3.fpIsNaN(value), z3.fpIsInf(half), is_nan(dtype, large))
    return z3.If(overflows, nan, z3.If(z3.fpAbs(value) < 4, z3.fpToIEEEBV(nearest), large))
