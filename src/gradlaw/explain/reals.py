"""What an operation gives before it is rounded, and how far the word lies from that."""

import decimal
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import mpmath

from gradlaw.explain.scalars import Constant, Scalar, in_order
from gradlaw.spec.families import FUNCTIONS, curve_of, exactly, having
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.ops.elementwise import Computed, Curve
from gradlaw.spec.rounding import scaled, word_of

Real = Any
"""An mpmath number, long enough to hold the sum of any two float64 words."""

_mp = mpmath.MPContext()
_mp.prec, _TRUSTED_BITS = 2300, 2200
# Far out, a function is at its limit even at that length. It is kept this far short of the limit,
# or it would pass for exact.
_SHORT_OF_A_LIMIT, _FAR_OUT, _SATURATED = _mp.ldexp(1, -2100), 16, 700
# Past this, an exponential has an exponent too long to hold. No word is so large.
_ENORMOUS = _mp.ldexp(1, 1024)

_TAME = Curve.OF_POSITIVES | Curve.ABOVE_MINUS_ONE | Curve.SATURATES
_VAST_EXPONENT = 10_000

_ROUNDING_OPS = ("cast", "mma", *having(Computed))


def _trusted(x: Real) -> Real:
    """Without the last bits, in which mpmath's own roundings gather."""
    return _mp.fadd(x, 0, prec=_TRUSTED_BITS)


def _is_noise(difference: Real, term: Real) -> bool:
    return bool(abs(difference) < _mp.ldexp(abs(term), -_TRUSTED_BITS))


def value_of(dtype: Format, word: int) -> Real | None:
    """The number that a word stands for, if it is finite."""
    if not dtype.is_finite(word):
        return None
    if not dtype.is_float:
        return _mp.mpf(dtype.ordinal(word))
    significand, exponent = scaled(dtype, word)
    return _mp.ldexp(-significand if dtype.is_negative(word) else significand, exponent)


def _is_vast_or_tiny(x: Real) -> bool:
    return bool(abs(_mp.frexp(x)[1]) > _VAST_EXPONENT)


def _is_out_of_reach(op: str, operands: Sequence[Real]) -> bool:
    if op not in FUNCTIONS:
        return op == "remainder" and any(map(_is_vast_or_tiny, operands))
    curve = curve_of(op)
    return (Curve.DECAYS in curve or not curve & _TAME) and abs(operands[-1]) > _ENORMOUS


def _applied(op: str, operands: Sequence[Real]) -> Real | None:
    if op not in _ROUNDING_OPS or any(x is None for x in operands):
        return None
    if _is_out_of_reach(op, operands):
        return None
    curve, last = curve_of(op), operands[-1]
    if op == "cast":
        return last
    if op == "mma":
        return _mp.fdot(operands[:-1:2], operands[1::2]) + last
    if Curve.SATURATES in curve:
        operands = [min(max(last, -_SATURATED) if Curve.ODD in curve else last, _SATURATED)]
    try:
        result = exactly(op, _mp, *operands)
    except ZeroDivisionError:
        return None
    if not (isinstance(result, _mp.mpf) and _mp.isfinite(result)):
        return None
    if op not in FUNCTIONS:
        return result
    if (short := _mp.fadd(result, 0, prec=float64.precision + 1)) == _trusted(result):
        result = short  # so that 16^0.25 is just 2
    is_at_a_limit = len(operands) == 1 and abs(last) > _FAR_OUT and abs(result) in (1, 2)
    return result - _mp.sign(result) * _SHORT_OF_A_LIMIT if is_at_a_limit else result


def before_rounding(scalar: Scalar) -> Real | None:
    """The exact result of this one operation on its operands' words, if it is a real number."""
    if not isinstance(scalar, Constant):
        return _applied(scalar.op, [value_of(x.dtype, x.word) for x in scalar.operands])
    number = scalar.written
    is_special = isinstance(number, float) and not math.isfinite(number)
    if number is None or is_special or not scalar.dtype.is_float:
        return value_of(scalar.dtype, scalar.word)
    # Whoever writes 0.1 means a tenth, unless it is the float64's further digits that decide.
    meant = Fraction(repr(number)) if isinstance(number, float) else Fraction(number)
    if word_of(scalar.dtype, meant) != scalar.word or len(repr(number)) > 16:
        meant = Fraction(number)
    return of_fraction(meant)


def of_fraction(x: Fraction) -> Real:
    return _mp.mpf(x.numerator) / x.denominator


class Unrounded:
    """Evaluates expressions with no rounding at all. Each choice goes as it went on the words."""

    def __init__(self, looks_into: Callable[[Scalar], bool]) -> None:
        self._looks_into = looks_into
        self._known: dict[Scalar, Real | None] = {}

    def __call__(self, root: Scalar) -> Real | None:
        for scalar in in_order(root, self._waiting_for):
            if scalar in self._known:
                continue
            operands = [self._known[x] for x in self._waiting_for(scalar)]
            if not operands:
                self._known[scalar] = value_of(scalar.dtype, scalar.word)
            elif scalar.op not in _ROUNDING_OPS:
                self._known[scalar] = operands[0]
            else:
                result = _applied(scalar.op, operands)
                is_residue = (
                    result and scalar.op in ("add", "sub") and _is_noise(result, operands[0])
                )
                self._known[scalar] = _mp.zero if is_residue else result
        return self._known[root] and _trusted(self._known[root])

    def _waiting_for(self, scalar: Scalar) -> Sequence[Scalar]:
        is_leaf = scalar in self._known or scalar.op == "winner" or not self._looks_into(scalar)
        return () if is_leaf else scalar.carried


def ulp_exponent(dtype: Format, at: Real) -> int:
    """Neighbouring words of this magnitude are one ULP apart, which is 2 to this power."""
    exponent = _mp.frexp(at)[1] - dtype.precision if at else dtype.quantum_exponent
    return int(max(exponent, dtype.quantum_exponent))


def error_of(scalar: Scalar, exact: Real | None) -> Real | None:
    """The word minus the exact value, in ULPs of the exact value."""
    rounded = value_of(scalar.dtype, scalar.word)
    if rounded is None or exact is None:
        return None
    return _mp.ldexp(rounded - exact, -ulp_exponent(scalar.dtype, exact))


def in_ulps(error: Real | None) -> str:
    if error is None:
        return ""
    if not error:
        return "exact"
    if abs(error) < 0.001:
        return "<0.001 ULP"
    if abs(error) >= 1e12:
        return f"{'+' * (error > 0)}{_mp.nstr(error, 3)} ULP"
    return f"{float(error):+,.0f} ULP" if abs(error) >= 100 else f"{float(error):+.3g} ULP"


def digits_of(exact: Real, dtype: Format) -> str:
    """A few digits more than the format holds, and "..." if more follow."""
    if _is_vast_or_tiny(exact):
        return f"{'-' * (exact < 0)}(a {'vast' if abs(exact) > 1 else 'tiny'} number)"
    digits = math.ceil(dtype.precision * math.log10(2)) + 5
    # Rounding far to the right first keeps a tenth from reading 0.0999...
    close = decimal.Decimal(_mp.nstr(exact, 640, min_fixed=1, max_fixed=0))
    context = decimal.Context(prec=digits, rounding=decimal.ROUND_DOWN)
    cut = context.plus(close)
    is_cut = cut != close
    cut = cut if is_cut else cut.normalize(context)
    mantissa, e, exponent = format(cut, "f" if -5 < cut.adjusted() < digits else "e").partition("e")
    return f"{mantissa}{'...' * is_cut}{e}{exponent}"
