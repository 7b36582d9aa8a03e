"""Seeded inputs for the scalar ops in float32 and float64, many of them hard to round."""

from fractions import Fraction
from itertools import product

import gmpy2
import ml_dtypes
import numpy as np

COUNT = 1000
_FINE = gmpy2.context(precision=300)


def _rng():
    return np.random.default_rng(754)


def _any_words(rng, dtype):
    return np.frombuffer(rng.bytes(COUNT * dtype.itemsize), dtype)


def _spread(rng, lowest, highest):
    """Either sign, with magnitudes spread evenly over these powers of two."""
    return rng.choice([-1, 1], COUNT) * np.exp2(rng.uniform(lowest, highest, COUNT))


def neighbours(values, dtype, reach):
    """The values, and the words within `reach` of each."""
    words = np.array(values, np.float64).astype(dtype).view(f"i{dtype.itemsize}")
    return (words[:, None] + np.arange(-reach, reach + 1, dtype=words.dtype)).ravel().view(dtype)


def _specials(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
    return [sign * float(size) for size in [*sizes, 2.0 ** (info.nmant + 1)] for sign in (1, -1)]


def random(op, dtype, arity):
    rng = _rng()
    if op == "fma":
        return fma_triples(rng, dtype, 2 * COUNT)
    columns = [
        np.concatenate([_any_words(rng, dtype), _spread(rng, -8, 10).astype(dtype)])
        for _ in range(arity)
    ]
    if op == "pow":  # most random pairs overflow or have no real power, so these are added
        bases = np.abs(_spread(rng, -100, 100)), 1 + _spread(rng, -np.finfo(dtype).nmant, -1)
        for base in bases:
            exponent = rng.uniform(-1.1, 1.1, COUNT) * np.finfo(dtype).maxexp / np.log2(base)
            columns = [np.append(columns[0], base), np.append(columns[1], exponent)]
    return [column.astype(dtype) for column in columns]


def fma_triples(rng, dtype, count):
    """Any words; addends that cancel or blur the product; and products that are midpoints."""
    info = ml_dtypes.finfo(dtype)
    a, b, c = np.frombuffer(rng.bytes(3 * count * dtype.itemsize), dtype).reshape(3, -1).copy()
    kind = np.arange(count) % 4
    b[kind > 1] = (rng.uniform(-2, 2, count) * (kind == 2) + 1.5 * (kind == 3))[kind > 1]
    near = rng.integers(0, 2, count) * rng.integers(-3 * info.nmant - 8, info.nmant + 4, count)
    product = a.astype(float) * b.astype(float)
    return [a, b, np.where(kind, np.ldexp(-product, near).astype(dtype), c)]


def _of_its_own(op, dtype):
    """Where one function has zeros, exact results, or subnormal results of its own."""
    info, rng = np.finfo(dtype), _rng()
    quantum = info.minexp - info.nmant
    if op in ("sin", "cos"):  # the first two are float32's and float64's nearest to such a turn
        angles = [16367173 * 2.0**72, 6381956970095103 * 2.0**797, 2.0**22]
        return neighbours([*angles, *np.pi / 2 * rng.integers(1, 2**22, COUNT // 4)], dtype, 1)
    if op in ("erf", "erfc"):
        underflows = np.sqrt(np.log(2) * rng.uniform(-info.minexp - 9, -quantum, COUNT // 4))
        tiny = np.exp2(rng.uniform(quantum, info.minexp + 4, COUNT // 4))
        return np.concatenate([underflows, tiny, np.linspace(-7, 7, 897)]).astype(dtype)
    exponents = np.arange(quantum - 2, info.maxexp + 1, 1 + 4 * (dtype.itemsize == 8))
    if op == "exp2":
        subnormal_results = rng.uniform(quantum, info.minexp, COUNT // 4)
        return neighbours([*exponents, quantum - 1, info.maxexp, *subnormal_results], dtype, 1)
    return neighbours(np.exp2(exponents) if op in ("log2", "rsqrt") else [], dtype, 1)


def edges(op, dtype, arity):
    """Special values, arguments near 0 and 1, and the thresholds of overflow and underflow."""
    info = np.finfo(dtype)
    if arity == 3:
        return list(np.array(list(product(_specials(dtype), repeat=3)), dtype).T)
    if arity == 2:
        values = neighbours(_specials(dtype), dtype, 1)
        return [np.repeat(values, len(values)), np.tile(values, len(values))]
    powers = [info.maxexp, info.minexp, *(info.minexp - info.nmant - k for k in (-1, 0, 1))]
    saturations = [(info.nmant + k) / half for k in range(4) for half in (1, 2)]
    thresholds = np.log(2) * np.array([*powers, *saturations])
    small = np.exp2(-np.arange(70.0))
    subnormal_results = np.log(2) * _rng().uniform(info.minexp - info.nmant, info.minexp, COUNT)
    parts = [
        neighbours([*_specials(dtype), *thresholds, *-thresholds], dtype, 20),
        neighbours([*small, *-small, *(1 + small), *(1 - small)], dtype, 1),
        subnormal_results.astype(dtype),
        _of_its_own(op, dtype),
    ]
    return [np.concatenate(parts)]


def _midpoints(values, dtype):
    below = np.asarray(values).astype(dtype)
    pairs = zip(below.tolist(), np.nextafter(below, np.inf).tolist(), strict=True)
    return [(gmpy2.mpfr(low) + high) / 2 for low, high in pairs]


def _inverse_erfc(y):
    """Newton's method on the logarithm, which is concave."""
    x = gmpy2.sqrt(-gmpy2.log(y)) if y < 1 else gmpy2.mpfr(0)
    for _ in range(7):
        tail = gmpy2.erfc(x)
        x += gmpy2.log(tail / y) * tail * gmpy2.exp(x * x) * gmpy2.sqrt(gmpy2.const_pi()) / 2
    return x


def near_midpoints(op, dtype, arity):
    """Preimages of midpoints. Where a function is flat, rounding one hardly moves its image."""
    rng, bits = _rng(), np.finfo(dtype).nmant
    near_zero = _spread(rng, -bits, -4)
    a = rng.uniform(1, 2, COUNT).astype(dtype)
    if op in ("add", "sub"):
        return [np.repeat(a, 3), neighbours(np.sign(near_zero) * 2.0 ** -(bits + 1), dtype, 1)]
    if op in ("mul", "div"):  # (1 + i·ULP)(1.5 + j·ULP) is a midpoint but for i·j·ULP²
        i, j = np.array(list(product(range(-16, 16), repeat=2))).T * 2.0**-bits
        return [(1.5 + j).astype(dtype), (1 + i).astype(dtype)]
    if op == "fma":  # a·1.5 is a midpoint for an odd a, and the addend is far below it
        return [a, np.full_like(a, 1.5), _spread(rng, -4 * bits, -bits).astype(dtype)]
    if op in ("sqrt", "rsqrt"):  # so is the root of 1 + i·ULP for an odd i
        return [neighbours([1, 4], dtype, COUNT // 2)]
    results, inverse = {
        "exp": (1 + near_zero, lambda y, _: gmpy2.log(y)),
        "log": (
            rng.uniform(-0.69, 0.69, COUNT) * np.finfo(dtype).maxexp,
            lambda y, _: gmpy2.exp(y),
        ),
        "expm1": (np.abs(near_zero) - 1, lambda y, _: gmpy2.log1p(y)),
        "exp2": (1 + near_zero, lambda y, _: gmpy2.log2(y)),
        "log1p": (a * 0.34 * np.finfo(dtype).maxexp, lambda y, _: gmpy2.expm1(y)),
        "log2": (a * 0.49 * np.finfo(dtype).minexp, lambda y, _: gmpy2.exp2(y)),
        "sin": (1 - np.abs(near_zero), lambda y, _: gmpy2.asin(y)),
        "cos": (1 - np.abs(near_zero), lambda y, _: gmpy2.acos(y)),
        "erf": (1 - np.abs(near_zero[::4]), lambda y, _: _inverse_erfc(1 - y)),
        "erfc": (1 + near_zero[::4], lambda y, _: _inverse_erfc(y)),
        "tanh": (1 - np.abs(near_zero), lambda y, _: gmpy2.atanh(y)),
        "sigmoid": (0.5 + near_zero, lambda y, _: gmpy2.log(y / (1 - y))),
        "pow": (1 + near_zero, lambda y, base: gmpy2.log(y) / gmpy2.log(base)),
    }[op]
    with _FINE:
        found = [float(x) for x in map(inverse, _midpoints(results, dtype), a.tolist())]
    return [a, np.array(found).astype(dtype)][-arity:]


def exact_powers(dtype):
    """Pairs whose power is rational: a word, a midpoint, or a little longer than a midpoint."""
    info, pairs = np.finfo(dtype), []
    precision, quantum = info.nmant + 1, info.minexp - info.nmant
    for top, bottom in product(range(1, 36), (1, 2, 4, 8)):
        longest = int(2 ** ((precision + 1) / top)) | 1
        for root in {3, 5, *range(max(3, longest - 6), longest + 3, 2)}:
            if root**bottom < 2**precision:
                # The second scale makes the result a midpoint between subnormals, where it can.
                for twos in (0, (quantum - 1) // top):
                    base = (root * Fraction(2) ** twos) ** bottom
                    pairs += [
                        (sign * float(base), top / bottom) for sign in (1, -1) if base < 2**99
                    ]
    for exponent in (quantum - 2, quantum - 1, quantum, info.maxexp - 1, info.maxexp):
        pairs += [(2.0**twos, exponent / twos) for twos in (1, -1, 2, -4, 5, 25, 64)]
    return list(np.array(pairs).astype(dtype).T)


def cast_midpoints(source, target):
    """Midpoints of the target, all of them up to 16 bits, and the source's words next to each."""
    if target.itemsize <= 2:
        words = np.arange(1 << (8 * target.itemsize - 1), dtype=f"u{target.itemsize}")
    else:
        ends = np.arange(4, dtype="u4")
        words = np.concatenate([ends, _any_words(_rng(), ends.dtype) >> 1, 0x7F7FFFFF - ends])
    with np.errstate(invalid="ignore"):
        low, high = (x.view(target).astype(np.float64) for x in (words, words + 1))
        below = (np.maximum(words, 1) - 1).view(target).astype(np.float64)
        middle = np.where(np.isfinite(high), (low + high) / 2, low + (low - below) / 2)
    middle = middle[np.isfinite(low)]
    middle[1::3] *= -1
    return neighbours(middle, source, 1)
