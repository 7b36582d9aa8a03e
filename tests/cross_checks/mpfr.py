"""What MPFR says an op gives. It takes each format from ml_dtypes, and nothing from gradlaw."""

from functools import cache

import gmpy2
import ml_dtypes
import numpy as np

_ONE = gmpy2.mpfr(1)


def numpy_type(name):
    return np.dtype(getattr(np, name, None) or getattr(ml_dtypes, name))


def as_float64(array):
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.float64)


@cache
def context(dtype):
    """MPFR's significands lie in [1/2, 1), so its exponents are one above IEEE 754's."""
    info = ml_dtypes.finfo(dtype)
    smallest = info.minexp - info.nmant + 1
    return gmpy2.context(
        precision=info.nmant + 1, emin=smallest, emax=info.maxexp, subnormalize=True
    )


@cache
def _directed(precision):
    modes = gmpy2.RoundDown, gmpy2.RoundUp
    return [gmpy2.context(precision=precision, round=mode) for mode in modes]


def _sigmoid(target, x):
    """MPFR has no sigmoid, so it is enclosed ever more tightly until both ends round alike."""
    if gmpy2.is_nan(x):
        return x
    precision = 128
    while True:
        down, up = _directed(precision)
        low = target.mul(down.div(1, up.add(1, up.exp(-x))), _ONE)
        if low == target.mul(up.div(1, down.add(1, down.exp(-x))), _ONE):
            return low
        precision *= 2


def _selection(beats):
    """MPFR's own maximum drops a NaN and orders the zeros, so only its comparison is used."""
    return lambda _, a, b: b if beats(b, a) or gmpy2.is_nan(b) else a


def _rsqrt(target, x):
    """MPFR's is +inf at either zero."""
    return target.div(1, x) if gmpy2.is_zero(x) else target.rec_sqrt(x)


def _remainder(target, a, b):
    """MPFR's `fmod` has the dividend's sign, and ours the divisor's."""
    rest = target.fmod(a, b)
    if gmpy2.is_zero(rest):
        return gmpy2.copy_sign(rest, b)
    return target.add(rest, b) if gmpy2.is_signed(rest) != gmpy2.is_signed(b) else rest


_maximum = _selection(lambda b, a: b > a)
_COMPOSED = {
    "cast": lambda target, x: target.mul(x, _ONE),
    "neg": lambda target, x: target.minus(x),
    "sigmoid": _sigmoid,
    "rsqrt": _rsqrt,
    "floor": lambda target, x: target.rint_floor(x),
    "ceil": lambda target, x: target.rint_ceil(x),
    "trunc": lambda target, x: target.rint_trunc(x),
    "round": lambda target, x: target.rint(x),
    "sign": lambda target, x: x if gmpy2.is_nan(x) else gmpy2.mpfr(gmpy2.sign(x)),
    "remainder": _remainder,
    "maximum": _maximum,
    "minimum": _selection(lambda b, a: b < a),
    "relu": lambda target, x: _maximum(target, gmpy2.mpfr(0), x),
}


def expected(op, dtype, *operands):
    """The correctly rounded results in `dtype`, held exactly in float64."""
    target = context(dtype)
    function = _COMPOSED.get(op) or getattr(type(target), op)
    columns = [map(gmpy2.mpfr, as_float64(x).tolist()) for x in operands]
    values = np.array([float(function(target, *row)) for row in zip(*columns, strict=True)])
    if dtype.name == "float8_e4m3fn":  # its NaN stands where 480 would
        values[np.abs(values) > float(ml_dtypes.finfo(dtype).max)] = np.nan
    return values


def differences(got, wanted, *operands):
    """The first few inputs whose results differ. The sign of a zero counts; a NaN is any NaN."""
    got = as_float64(got)
    assert got.shape == wanted.shape and got.size
    wrong = (got.view("u8") != wanted.view("u8")) & ~(np.isnan(got) & np.isnan(wanted))
    return [
        f"{[float(x[at]).hex() for x in operands]}: {got[at].hex()}, not {wanted[at].hex()}"
        for at in np.flatnonzero(wrong)[:5]
    ]
