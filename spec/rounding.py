"""The one rounding function, and the exact value of a word (clause `number.rounding`)."""

import struct
from fractions import Fraction

from gradlaw.spec.formats import Format, PowersOfTwo, StorageFormat, boolean, float64

Number = int | float | Fraction


def round_scaled(dtype: Format, negative: bool, significand: int, exponent: int) -> int:
    """The word nearest to ±significand·2^exponent. A tie goes to the even word."""
    sign = dtype.sign_bit if negative else 0
    if significand == 0:
        return _zero(dtype, negative) if isinstance(dtype, StorageFormat) else sign
    # The weight of the last bit that the format keeps. Subnormals share the smallest one.
    quantum = exponent + significand.bit_length() - dtype.precision
    if quantum < dtype.quantum_exponent:
        quantum = dtype.quantum_exponent
    dropped = quantum - exponent
    if dropped <= 0:
        kept = significand << -dropped
    elif dropped > significand.bit_length():
        kept = 0
    else:
        kept = significand >> dropped
        rest, half = significand - (kept << dropped), 1 << (dropped - 1)
        if rest > half or (rest == half and kept & 1):
            kept += 1
    # The leading bit of `kept` adds one to the exponent field, and so does a carry out of it.
    magnitude = ((quantum - dtype.quantum_exponent) << dtype.fraction_bits) + kept
    if isinstance(dtype, StorageFormat):
        return dtype.signed(negative, magnitude)
    return sign | magnitude if magnitude < dtype.overflow else infinity(dtype, negative)


def _zero(dtype: StorageFormat, negative: bool) -> int:
    return dtype.nan if isinstance(dtype, PowersOfTwo) else dtype.signed(negative, 0)


def round_ratio(
    dtype: Format, negative: bool, numerator: int, denominator: int, exponent: int = 0
) -> int:
    """The word nearest to ±numerator/denominator·2^exponent."""
    shift = max(0, dtype.precision + 2 + denominator.bit_length() - numerator.bit_length())
    quotient, remainder = divmod(numerator << shift, denominator)
    # One more bit, set if anything is left over, keeps a near-tie from looking like a tie.
    return round_scaled(dtype, negative, quotient << 1 | (remainder > 0), exponent - shift - 1)


def infinity(dtype: Format, negative: bool) -> int:
    """What an infinite result becomes: infinity, or else NaN, or else the largest number."""
    if isinstance(dtype, StorageFormat):
        return dtype.signed(negative, dtype.sign_bit)
    return dtype.overflow | dtype.sign_bit if negative and dtype.has_infinity else dtype.overflow


def scaled(dtype: Format, word: int) -> tuple[int, int]:
    """The significand and exponent with |value| = significand·2^exponent, for a finite word."""
    if isinstance(dtype, PowersOfTwo):
        return 1, word - dtype.bias
    magnitude = word & dtype.magnitude_mask
    steps = (magnitude >> dtype.fraction_bits) - 1
    if steps <= 0:
        return magnitude, dtype.quantum_exponent
    return magnitude - (steps << dtype.fraction_bits), dtype.quantum_exponent + steps


def exact_value(dtype: Format, word: int) -> Fraction:
    """The rational number that a finite word stands for."""
    if not dtype.is_float:
        return Fraction(dtype.ordinal(word))
    significand, exponent = scaled(dtype, word)
    if dtype.is_negative(word):
        significand = -significand
    if exponent >= 0:
        return Fraction(significand << exponent)
    return Fraction(significand, 1 << -exponent)


def convert(source: Format, target: Format, word: int) -> int:
    """A word of one format, rounded once to another (clause `op.cast`)."""
    if not source.is_float:
        value = source.ordinal(word)
        return word_of(target, value) if target.is_float else wrapped(target, value)
    if not target.is_float:
        return _truncated(target, float_of(source, word))
    if source.is_nan(word):
        return target.nan
    if source.is_infinite(word):
        return infinity(target, source.is_negative(word))
    return round_scaled(target, source.is_negative(word), *scaled(source, word))


def wrapped(kind: Format, value: int) -> int:
    """An integer's low bits, or as a bool whether it is other than zero."""
    return int(value != 0) if kind is boolean else value % (1 << kind.bits)


def _truncated(kind: Format, number: Number) -> int:
    if kind is boolean:
        return int(number != 0)
    is_nan = number != number
    return 0 if is_nan else wrapped(kind, int(min(max(number, ~kind.largest), kind.largest)))


def holds(dtype: Format, number: Number) -> bool:
    """Whether a number may be given in this format. A kind rounds nothing."""
    if isinstance(dtype, StorageFormat):
        return dtype.has_nan or number == number
    return dtype.is_float or dtype.ordinal(word_of(dtype, number)) == number


def is_beyond(dtype: Format, number: Number) -> bool:
    """Whether a number lies outside the range of a storage format."""
    if not dtype.is_for_storage:
        return False
    top = exact_value(dtype, dtype.largest)
    return number > top or (number <= 0 if isinstance(dtype, PowersOfTwo) else number < -top)


def word_of(dtype: Format, number: Number) -> int:
    """A Python number, rounded once."""
    if not dtype.is_float:
        return _truncated(dtype, number)
    if isinstance(number, float):
        return convert(float64, dtype, int.from_bytes(struct.pack(">d", number), "big"))
    return round_ratio(dtype, number < 0, abs(number.numerator), number.denominator)


def float_of(dtype: Format, word: int) -> float:
    """A word as a Python float. That is exact, except that a NaN's payload is lost."""
    number: float = struct.unpack(">d", convert(dtype, float64, word).to_bytes(8, "big"))[0]
    return number


def number_of(dtype: Format, word: int) -> bool | int | float:
    """A word as the Python value of its kind."""
    if dtype.is_float:
        return float_of(dtype, word)
    return bool(word) if dtype is boolean else dtype.ordinal(word)


def decimal(dtype: Format, word: int) -> str:
    """The shortest decimal that reads back as this word."""
    if not dtype.is_float:
        return str(number_of(dtype, word))
    value = float_of(dtype, word)
    if not dtype.is_finite(word):
        return "NaN" if dtype.is_nan(word) else repr(value)
    if dtype.is_for_storage or (abs(value) < 1e7 and value == int(value)):
        return repr(value)
    shortened = (float(f"{value:.{digits}e}") for digits in range(17))
    return repr(next(short for short in shortened if word_of(dtype, short) == word))
