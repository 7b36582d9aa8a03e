"""The operands that tell a fused multiply-add from its imitations."""

from fractions import Fraction

from gradlaw.laws.generators import palettes
from gradlaw.laws.judge.oracles import is_nearest
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.words import Words


def _telling_operands(dtype: Format) -> list[tuple[Fraction, Fraction, Fraction]]:
    two, ulp = Fraction(2), Fraction(2) ** (1 - dtype.precision)
    high, tiny = two ** (dtype.max_exponent - 2), two**dtype.min_exponent
    largest, half = exact_value(dtype, dtype.largest), Fraction(3, 2)
    return [
        # All but the product's last bits cancel.
        (high * (1 + ulp), 1 + ulp, -high * (1 + 2 * ulp)),
        # The product is a midpoint, and a wider format would lose the addend that decides it.
        (high * (1 + ulp), half, -tiny),
        (high * (1 + 3 * ulp), half, tiny),
        # The product alone would overflow, or round among the subnormals.
        (largest, two, -largest),
        (tiny * (1 + 2 * ulp), Fraction(1, 4), tiny * (1 + ulp)),
    ]


@law(
    "fma.once",
    ops=["fma"],
    clauses=["op.fma", "number.rounding"],
    pins=lambda setting: [Pin(palettes.ordinary)],
    effort=0,
)
def a_fused_multiply_add_rounds_once(trial: Trial) -> None:
    """fma(a, b, c) is the word nearest to a·b + c, where rounding anything first gives another."""
    dtype, calls = trial.dtype, _telling_operands(trial.dtype)
    calls += [(-a, b, -c) for a, b, c in calls]
    columns = (Words.of_numbers(dtype, (len(x),), x) for x in zip(*calls, strict=True))
    results = trial.words(ops.fma(*map(trial.given, columns))).unpack()
    for word, (a, b, c) in zip(results, calls, strict=True):
        nearest = dtype.is_finite(word) and is_nearest(dtype, word, a * b + c)
        trial.holds(nearest, f"{dtype.hex(word)} is not nearest.")
