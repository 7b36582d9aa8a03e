"""The functions that move in steps, and the remainder, on exact values."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import exact_value, word_of


def _to_whole(whole: Callable[[Fraction], int], f: Format, a: int) -> int:
    if not f.is_finite(a):
        return f.nan if f.is_nan(a) else a
    return word_of(f, whole(exact_value(f, a))) | a & f.sign_bit


def sign(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    return 0 if f.is_zero(a) else f.one | a & f.sign_bit


def remainder(f: Format, a: int, b: int) -> int:
    if not f.is_finite(a) or f.is_nan(b) or f.is_zero(b):
        return f.nan
    if f.is_zero(a):
        return b & f.sign_bit
    if f.is_infinite(b):
        return b if f.is_negative(a ^ b) else a
    return word_of(f, exact_value(f, a) % exact_value(f, b)) | b & f.sign_bit


BY_NAME: dict[str, Callable[..., int]] = {
    "floor": partial(_to_whole, math.floor),
    "ceil": partial(_to_whole, math.ceil),
    "trunc": partial(_to_whole, math.trunc),
    "round": partial(_to_whole, round),
    "sign": sign,
    "remainder": remainder,
}
