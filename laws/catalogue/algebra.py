"""The identities of the scalar ops that survive rounding."""

from fractions import Fraction
from itertools import pairwise

from gradlaw.engine.tensor import data_of
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.shapes import draw_shape
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.judge.oracles import fraction_of, is_nearest, precise
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.families import ARITHMETIC, FUNCTIONS, curve_of, curved, exactly
from gradlaw.spec.formats import FORMATS, Format, float32, float64
from gradlaw.spec.ops.elementwise import Curve
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.words import Words


@law(
    "arithmetic.rounding", ops=ARITHMETIC, clauses=["number.rounding"], of_the_spec=True, effort=0.5
)
def the_exact_result_rounded_once(trial: Trial) -> None:
    """A finite result is the word nearest to the exact one, and on a tie the even word."""
    a, b = trial.tensor((8,)), trial.tensor((8,))
    y, dtype = getattr(ops, trial.op)(a, b), trial.dtype
    for words in zip(*(trial.words(term).unpack() for term in (y, a, b)), strict=True):
        if all(map(dtype.is_finite, words)):
            exact = exactly(trial.op, None, *(exact_value(dtype, word) for word in words[1:]))
            trial.holds(
                is_nearest(dtype, words[0], exact), f"{dtype.hex(words[0])} is not nearest."
            )


def _claim_correct_rounding(trial: Trial, operands: list[Term]) -> None:
    function = getattr(ops, trial.op)
    results = trial.words(function(*operands)).unpack()
    values = data_of(function(*(precise(trial.words(x)) for x in operands))).elements
    for word, value in zip(results, values, strict=True):
        nearest = not trial.dtype.is_finite(word) or is_nearest(
            trial.dtype, word, fraction_of(value)
        )
        trial.holds(nearest, f"{trial.dtype.hex(word)} is not nearest.")


@law(
    "function.rounding",
    ops=FUNCTIONS,
    clauses=["number.rounding", *(f"op.{op}" for op in FUNCTIONS)],
    of_the_spec=True,
    effort=0.2,
)
def functions_are_correctly_rounded(trial: Trial) -> None:
    """A function's result is the word nearest to its value in 640-bit arithmetic."""
    operands = [trial.tensor((4,), palettes.positive) for _ in ops.OPS[trial.op].operands]
    _claim_correct_rounding(trial, operands)


def _near_ties(op: str, dtype: Format) -> list[tuple[float, ...]]:
    """Operands at which the first terms of a function's series add up to a midpoint."""
    roundoff, half = 2.0**-dtype.precision, dtype.precision // 2
    near_one = [1 + k * roundoff for k in (-6, -4, -3, -2, -1, 2, 4, 6, 12)]
    if op == "pow":
        # These powers are midpoints exactly: of one bit too many, or half the smallest number.
        square, cube = (int(2 ** ((dtype.precision + 0.9) / n) - 1) | 1 for n in (2, 3))
        exact = [(square, 2.0), (cube, 3.0), (cube**2 / 16, 1.5), (2, dtype.quantum_exponent - 1)]
        return [*exact, *((x, y) for x in near_one for y in (0.5, -1, 1.5, 1 / roundoff))]
    if Curve.OF_POSITIVES in curve_of(op):
        return [(x * scale,) for x in near_one for scale in (1, 2)]
    scales = (roundoff, roundoff / 2, 2.0**-half, 2.0 ** max(dtype.min_exponent, -200))
    # Just below the smallest normal number, a result of full precision is often a midpoint.
    subnormal = [(0.693 * dtype.min_exponent - k / 8,) for k in range(16)]
    return [*subnormal, *((k * scale,) for k in (-3, -2, -1, 1, 2, 3, 6) for scale in scales)]


@law(
    "function.near_ties",
    ops=FUNCTIONS,
    clauses=["number.rounding"],
    pins=lambda setting: [Pin(palettes.ordinary)],
    of_the_spec=True,
    effort=0,
)
def near_ties_are_decided(trial: Trial) -> None:
    """A function is correctly rounded where its value lies on a midpoint, or within a hair."""
    columns = zip(*_near_ties(trial.op, trial.dtype), strict=True)
    operands = [trial.given(Words.of_numbers(trial.dtype, (len(x),), x)) for x in columns]
    _claim_correct_rounding(trial, operands)


def _around_midpoints(dtype: Format) -> list[Fraction]:
    """Midpoints of every narrower format, and the words beside them, up to and past overflow."""
    narrower = [f for f in FORMATS.values() if f.precision < dtype.precision]
    words = [(f, word) for f in narrower for word in (1, 2, f.one + 1, f.one + 2, f.largest)]
    middles = [(3 * exact_value(f, w) - exact_value(f, w - 1)) / 2 for f, w in words]
    nudges = [Fraction(k, 2 ** (dtype.precision - 1)) for k in (0, -1, 1)]
    return [sign * x * (1 + nudge) for x in middles for nudge in nudges for sign in (1, -1)]


@law(
    "cast.near_ties",
    ops=["cast"],
    clauses=["op.cast", "number.rounding"],
    formats=[float64, float32],
    pins=lambda setting: [Pin(palettes.ordinary)],
    of_the_spec=True,
    effort=0,
)
def a_cast_rounds_once(trial: Trial) -> None:
    """Beside a midpoint, where a second rounding would show, a cast gives the nearest word."""
    numbers = _around_midpoints(trial.dtype)
    x = trial.given(Words.of_numbers(trial.dtype, (len(numbers),), numbers))
    for y in [ops.cast(x, dtype=dtype) for dtype in trial.setting.formats]:
        for word, source in zip(trial.words(y).unpack(), trial.words(x).unpack(), strict=True):
            if y.dtype.is_finite(word):
                nearest = is_nearest(y.dtype, word, exact_value(x.dtype, source))
                trial.holds(nearest, f"{y.dtype.hex(word)} is not nearest.")


@law("arithmetic.commutes", ops=["add", "mul"], clauses=["op.add", "op.mul"], effort=0.3)
def add_and_mul_commute(trial: Trial) -> None:
    """a + b is b + a, and a * b is b * a, word for word."""
    a = trial.tensor()
    b, op = trial.tensor(a.shape), getattr(ops, trial.op)
    trial.same(op(a, b), op(b, a))


@law("sub.adds", ops=["sub"], uses=["add", "neg"], clauses=["op.sub", "op.neg"], effort=0.3)
def subtracting_adds_the_negation(trial: Trial) -> None:
    """a - b is a + (-b), zeros included."""
    a = trial.tensor()
    b = trial.tensor(a.shape)
    trial.same(a - b, a + (-b))


@law(
    "minimum.mirrors", ops=["minimum"], uses=["maximum", "neg"], clauses=["op.minimum"], effort=0.3
)
def minimum_mirrors_maximum(trial: Trial) -> None:
    """minimum(a, b) is -maximum(-a, -b), up to the payload of a NaN."""
    a = trial.tensor()
    b = trial.tensor(a.shape)
    trial.same(ops.minimum(a, b), -ops.maximum(-a, -b))


@law("function.odd", ops=curved(Curve.ODD), uses=["neg"], clauses=["op.tanh"], effort=0.3)
def an_odd_function_keeps_the_sign(trial: Trial) -> None:
    """An odd function such as tanh has f(-x) = -f(x)."""
    x, function = trial.tensor(), getattr(ops, trial.op)
    trial.same(function(-x), -function(x))


@law(
    "function.monotone",
    ops=[*curved(Curve.RISES), *curved(Curve.FALLS), "relu"],
    clauses=["number.rounding"],
    effort=0.3,
)
def monotone_functions_never_turn(trial: Trial) -> None:
    """A rising function does not fall from one word to the next, nor a falling one rise."""
    dtype = trial.dtype
    start = trial.inputs[trial.tensor((), palettes.positive).name].unpack()[0]
    x = trial.given(Words.pack(dtype, (6,), range(start - 5, start + 1)))
    results = trial.words(getattr(ops, trial.op)(x)).unpack()
    sign, wrong = (-1, "larger") if Curve.FALLS in curve_of(trial.op) else (1, "smaller")
    keeps_on = all(sign * (dtype.ordinal(b) - dtype.ordinal(a)) >= 0 for a, b in pairwise(results))
    trial.holds(keeps_on, f"A larger operand gives a {wrong} result.")


@law("pow.square", ops=["pow"], uses=["mul"], clauses=["op.pow"], effort=0.3)
def a_square_is_a_product(trial: Trial) -> None:
    """x ** 2 is x * x: both are the exact square, rounded once."""
    x = trial.tensor()
    trial.same(x**2, x * x)


@law("sqrt.inverts", ops=["sqrt"], uses=["mul", "abs"], clauses=["op.sqrt", "op.abs"], effort=0.3)
def the_root_of_a_square(trial: Trial) -> None:
    """sqrt(x * x) is |x|, where the square neither overflows nor underflows."""
    x = trial.tensor(palette=palettes.ordinary)
    trial.same(ops.sqrt(x * x), ops.abs(x))


@law("log.inverts", ops=["log"], uses=["exp"], clauses=["op.log", "op.exp"], effort=0.3)
def log_undoes_exp(trial: Trial) -> None:
    """log(exp(x)) is within two roundings of x: 2u·(1 + |x|), where u is the unit roundoff."""
    x = trial.tensor(palette=palettes.ordinary)
    roundoff = Fraction(1, 2**x.dtype.precision)
    for back, start in zip(trial.exact(ops.log(ops.exp(x))), trial.exact(x), strict=True):
        near = abs(back - start) <= 2 * roundoff * (1 + abs(start))
        trial.holds(near, f"{float(start)} comes back as {float(back)}.")


@law(
    "cast.inverts",
    ops=["cast"],
    clauses=["op.cast"],
    formats=[dtype for dtype in FORMATS.values() if dtype is not float64],
    effort=0.3,
)
def widening_loses_nothing(trial: Trial) -> None:
    """A cast to float64 and back gives the same words, up to the payload of a NaN."""
    x = trial.tensor()
    trial.same(x, ops.cast(ops.cast(x, dtype=float64), dtype=x.dtype))


@law("pad.inverts", ops=["pad"], uses=["narrow"], clauses=["op.pad", "op.narrow"], effort=0.3)
def narrow_undoes_pad(trial: Trial) -> None:
    """Narrowing to where `pad` placed a tensor gives its words back."""
    (x,), y = trial.applied()
    axis, start = (trial.steps[-1].params[name] for name in ("axis", "start"))
    trial.same(ops.narrow(y, axis=axis, start=start, length=x.shape[axis]), x)


@law("concat.inverts", ops=["concat"], uses=["narrow"], clauses=["op.concat"], effort=0.3)
def concat_undoes_a_split(trial: Trial) -> None:
    """Joining the two parts of a split gives the words back."""
    x = trial.tensor(draw_shape(trial.draw, least_rank=1))
    axis = trial.draw.integer(0, len(x.shape) - 1)
    split = trial.draw.integer(0, x.shape[axis])
    head = ops.narrow(x, axis=axis, start=0, length=split)
    tail = ops.narrow(x, axis=axis, start=split, length=x.shape[axis] - split)
    trial.same(ops.concat(head, tail, axis=axis), x)
