"""What is worth remarking on in one scalar operation, and the remark in plain words."""

from collections.abc import Callable
from enum import StrEnum
from fractions import Fraction
from math import log2, ulp

from gradlaw.explain import reals
from gradlaw.explain.formulas import View, operation
from gradlaw.explain.scalars import (
    Aligned,
    Choice,
    Constant,
    Decision,
    Pick,
    Role,
    Scalar,
    Subtotal,
    Winner,
    in_decimal,
)
from gradlaw.spec.errors import several
from gradlaw.spec.formats import PowersOfTwo
from gradlaw.spec.rounding import exact_value, float_of

_LEAST = ulp(0)


class Mark(StrEnum):
    ABSORBED = "absorbed"
    HALFWAY = "rounding tie"
    TIE = "tie"
    OVERFLOW = "overflow"
    UNDERFLOW = "underflow"
    POLE = "infinite"
    INVALID = "NaN"
    ZERO = "sign of zero"


def is_contest(scalar: Scalar) -> bool:
    return isinstance(scalar, Choice | Winner)


def is_rounding(scalar: Scalar) -> bool:
    """Whether it is an operation on floats, which may of course be exact."""
    return not isinstance(scalar, Choice | Winner | Pick | Decision | Constant)


def is_against_itself(scalar: Scalar, view: View) -> bool:
    """Whether it compares two copies of one element, as `max_pool` does in place of padding."""
    if not isinstance(scalar, Choice) or (a := scalar.operands[0]) is (b := scalar.operands[1]):
        return False
    return view.origin(a) is view.origin(b)


def marks_of(scalar: Scalar) -> list[Mark]:
    if is_contest(scalar):
        return _contest_marks(scalar)
    if isinstance(scalar, Pick | Decision):
        return []
    unrounded = reals.before_rounding(scalar)
    if not scalar.is_finite:
        if unrounded is not None:
            return [Mark.OVERFLOW]
        if not scalar.operands or any(x.is_nan for x in scalar.operands):
            return []
        if scalar.is_nan:
            return [Mark.INVALID]
        return [Mark.POLE] if all(x.is_finite for x in scalar.operands) else []
    if isinstance(scalar, Aligned) or isinstance(scalar.dtype, PowersOfTwo):
        return []
    error = reals.error_of(scalar, unrounded)
    marks = [Mark.ABSORBED] if _absorbed(scalar) else []
    if error and abs(error) == 0.5:
        marks.append(Mark.HALFWAY)
    if error and abs(scalar.dtype.ordinal(scalar.word)) >> scalar.dtype.fraction_bits == 0:
        marks.append(Mark.UNDERFLOW)
    elif scalar.is_zero and _has_a_sign_to_settle(scalar):
        marks.append(Mark.ZERO)
    return marks


def _contest_marks(scalar: Scalar) -> list[Mark]:
    a, b = _deciding(scalar).operands[:2]
    if a is b:
        return []
    if a.is_nan or b.is_nan:
        return [Mark.INVALID]
    return [Mark.TIE] if a.dtype.ordinal(a.word) == b.dtype.ordinal(b.word) else []


def _deciding(scalar: Scalar) -> Scalar:
    """The contest itself, unless it only looks up the outcome of `winners`."""
    b = scalar.operands[1]
    return b.operands[0] if b.op == "element" and b.operands[0].op == "winner" else scalar


def _absorbed(scalar: Scalar) -> Scalar | None:
    """The term that an addition lost altogether."""
    if scalar.op not in ("add", "sub"):
        return None
    a, b = scalar.operands
    if a.is_zero or b.is_zero:
        return None
    signed_b = b.word ^ b.dtype.sign_bit if scalar.op == "sub" else b.word
    return b if scalar.word == a.word else a if scalar.word == signed_b else None


def _has_a_sign_to_settle(zero: Scalar) -> bool:
    if zero.op in ("cast", "constant"):
        return False
    if zero.op == "sub":
        return True
    return zero.is_negative or any(x.is_negative for x in zero.operands)


def remark(mark: Mark, scalar: Scalar, view: View) -> str:
    dtype = scalar.dtype
    match mark:
        case Mark.ABSORBED:
            lost = _absorbed(scalar) or scalar
            power = reals.ulp_exponent(dtype, reals.before_rounding(scalar))
            gap = f"{2.0**power:,.10g}" if -7 <= power <= 20 else f"2^{power}"
            return f"{view.with_value(lost)} is lost, because the words here are {gap} apart"
        case Mark.HALFWAY:
            return _halfway(scalar)
        case Mark.TIE:
            a, b = _deciding(scalar).operands[:2]
            equal = "zeros of either sign are equal" if a.word != b.word else "they are equal"
            return f"{equal}, and a tie goes to the earlier one, {view.label(a)}"
        case Mark.OVERFLOW:
            largest = in_decimal(dtype, dtype.largest)
            instead = "" if dtype.has_infinity else ", and the format has NaN for an infinity"
            return f"the largest finite {dtype} is {largest}{instead}"
        case Mark.UNDERFLOW if scalar.is_zero:
            least = in_decimal(dtype, 1)
            return f"too small for {dtype}, whose least word is {least}; the zero keeps the sign"
        case Mark.UNDERFLOW:
            normal = in_decimal(dtype, 1 << dtype.fraction_bits)
            return f"below {normal} a {dtype} is subnormal, and holds fewer bits"
        case Mark.POLE:
            signs = ", with the sign that the operands' signs give" * (len(scalar.operands) > 1)
            return f"{with_numbers(scalar)} is infinite{signs}"
        case Mark.INVALID if is_contest(scalar):
            return "a NaN beats every number, and the first NaN wins"
        case Mark.INVALID:
            kind = "real" if dtype.has_infinity else "finite real"
            return f"{with_numbers(scalar)} has no {kind} value"
        case Mark.ZERO:
            return sign_of_zero(scalar, view)


def as_stored(x: Scalar) -> str:
    """bfloat16's shortest 1.1 is 1.1015625, and arithmetic on the short form would look false."""
    short = str(x)
    if not (x.dtype.is_float and x.is_finite) or Fraction(short) == exact_value(x.dtype, x.word):
        return short
    return reals.digits_of(reals.value_of(x.dtype, x.word), x.dtype)


def bits_cancelled(scalar: Scalar) -> float:
    if scalar.op not in ("add", "sub") or not all(x.is_finite for x in (scalar, *scalar.operands)):
        return 0
    result, *terms = (abs(float_of(x.dtype, x.word)) for x in (scalar, *scalar.operands))
    return log2(max(*terms, _LEAST)) - log2(max(result, _LEAST))


def with_numbers(scalar: Scalar, spell: Callable[[Scalar], str] = str) -> str:
    if isinstance(scalar, Aligned):
        return f"the block of {several(len(scalar.operands) // 2, 'product')}, with c"
    return operation(scalar, [*map(spell, scalar.operands)])


def _halfway(scalar: Scalar) -> str:
    dtype, error = scalar.dtype, reals.error_of(scalar, reals.before_rounding(scalar))
    went_outward = (error is not None and error > 0) != scalar.is_negative
    other = in_decimal(dtype, scalar.word + (-1 if went_outward else 1))
    return f"it is just as near to {other}, and the word whose last bit is 0 wins"


def sign_of_zero(zero: Scalar, view: View) -> str:
    """Why an operation whose exact result is zero gave the zero that it did."""
    a, b = zero.operands[0], zero.operands[-1]
    if zero.op in ("mul", "div"):
        signs = "differ" if zero.is_negative else "agree"
        return f"in {with_numbers(zero)} the signs {signs}, so the zero is {_signed(zero)}"
    if zero.op == "neg":
        return f"negation flips the sign of a zero too, so {with_numbers(zero)} is {_signed(zero)}"
    if zero.op not in ("add", "sub"):
        return f"{with_numbers(zero)} is {_signed(zero)}, by clause op.{zero.op}"
    if not a.is_zero:
        return f"{with_numbers(zero)} cancels exactly, and that always gives +0.0"
    only = "-0.0 + -0.0" if zero.op == "add" else "-0.0 - 0.0"
    if zero.is_negative:
        return f"{only} is the one {'addition' if zero.op == 'add' else 'difference'} that is -0.0"
    if isinstance(zero, Subtotal):
        return f"a sum starts from +0.0, and {with_numbers(zero)} is +0.0, so no sum gives -0.0"
    if Role.PADDING in map(view.filler_role, (a, b)):
        return f"`pad` fills with +0.0, and {with_numbers(zero)} is +0.0"
    return f"{with_numbers(zero)} is +0.0; only {only} gives -0.0"


def _signed(zero: Scalar) -> str:
    return "-0.0" if zero.is_negative else "+0.0"


def contest(scalar: Scalar, view: View) -> str:
    """A comparison and its outcome, as a sentence."""
    a, b = scalar.operands[:2]
    if not isinstance(scalar, Choice):
        is_least = isinstance(scalar, Winner) and scalar.is_least
        loses, best = ("is not below", "minimum") if is_least else ("does not beat", "maximum")
        if a is b:
            return f"{view.with_value(b)} is the first {best} along its axis"
        return f"{view.with_value(b)} {loses} the first {best}, {view.with_value(a)}"
    chosen = view.origin(scalar.operands[2])
    taken = f"the constant {chosen}" if isinstance(chosen, Constant) else view.label(chosen)
    if _deciding(scalar) is not scalar:
        return f"{contest(_deciding(scalar), view)}, so this takes {taken}"
    verbs = ("is not below", "is below") if scalar.is_mirrored else ("does not beat", "beats")
    outcome = f"{view.with_value(b)} {verbs[scalar.is_beaten]} {view.with_value(a)}"
    return f"{outcome}, so this takes {taken}" if scalar.op == "select" else outcome
