"""What the softmax family, the norms, the variance and the image ops keep."""

from fractions import Fraction
from math import inf

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import a_few, law
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.families import NORMS
from gradlaw.spec.formats import bfloat16, float32, float64
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.words import Words


@law(
    "softmax.shift",
    ops=["softmax", "log_softmax"],
    uses=["add"],
    clauses=["op.softmax", "op.log_softmax"],
    formats=palettes.ROOMY,
    effort=0.3,
)
def a_shift_changes_nothing(trial: Trial) -> None:
    """Adding one constant to every logit changes no word, so long as the additions are exact."""
    x = trial.tensor((2, trial.draw.integer(1, 5)), palettes.integers)
    shift = trial.values.choice((1, -1)) * 2 ** trial.values.integer(0, x.dtype.precision - 1)
    op = getattr(ops, trial.op)
    trial.same(op(x + trial.filled(x.shape, shift), axis=1), op(x, axis=1))


@law(
    "logsumexp.nothing",
    ops=["logsumexp"],
    clauses=["op.logsumexp"],
    formats=palettes.ROOMY,
    effort=0.2,
)
def the_logsumexp_of_nothing(trial: Trial) -> None:
    """`logsumexp` of all -inf, or of nothing, is -inf."""
    x = trial.filled((trial.draw.choice((1, 2, 0, 17)),), -inf)
    trial.same(ops.logsumexp(x, axis=0), Words.of_numbers(x.dtype, (), [-inf]))


@law(
    "cross_entropy.picks",
    ops=["cross_entropy"],
    uses=["log_softmax"],
    clauses=["op.cross_entropy"],
    formats=palettes.ROOMY,
    effort=0.3,
)
def one_row_costs_its_log_probability(trial: Trial) -> None:
    """The cross-entropy of one row is -log_softmax at its target."""
    x = trial.tensor((1, trial.draw.integer(1, 5)), palettes.ordinary)
    target = trial.draw.integer(0, x.shape[1] - 1)
    loss, logs = ops.cross_entropy(x, targets=[target]), ops.log_softmax(x, axis=1)
    trial.holds(trial.exact(loss) == [-trial.exact(logs)[target]], "The two differ.")


@law(
    "norm.scale",
    ops=NORMS,
    uses=["mul"],
    clauses=[f"op.{op}" for op in NORMS],
    formats=[float64, float32, bfloat16],
    effort=0.3,
)
def a_norm_forgets_the_scale(trial: Trial) -> None:
    """Scaling x by a power of two, and eps by its square, changes no word."""
    x = trial.tensor((2, trial.draw.integer(1, 5)), palettes.ordinary)
    scale, op = 2.0 ** trial.draw.integer(1, 8), getattr(ops, trial.op)
    trial.same(op(x * scale, eps=0.25 * scale**2), op(x, eps=0.25))


@law(
    "conv2d.windows",
    ops=["conv2d"],
    uses=["avg_pool", "mul"],
    clauses=["op.conv2d", "op.avg_pool"],
    formats=palettes.ROOMY,
    effort=0.3,
)
def a_filter_of_ones_sums_each_window(trial: Trial) -> None:
    """On small integers, a 2 by 2 filter of ones gives 4 times `avg_pool`."""
    x = trial.tensor((1, 1, trial.draw.integer(2, 5), trial.draw.integer(2, 5)), palettes.integers)
    stride = trial.draw.integer(1, 3)
    summed = ops.conv2d(x, trial.filled((1, 1, 2, 2), 1), stride=stride)
    trial.same(summed, ops.avg_pool(x, size=2, stride=stride) * 4)


@law(
    "variance_along.shift",
    ops=["variance_along"],
    clauses=["op.variance_along"],
    formats=palettes.ROOMY,
    pins=a_few,
    effort=0.2,
)
def a_variance_forgets_the_mean(trial: Trial) -> None:
    """Adding a large constant to a row changes no word of its variance, where the mean is exact."""
    x = trial.tensor((2, trial.draw.choice((4, 2, 8))), palettes.integers)
    shift, numbers = 2 ** (x.dtype.precision - trial.values.integer(4, 6)), _values_of(trial, x)
    moved = trial.given(Words.of_numbers(x.dtype, x.shape, (each + shift for each in numbers)))
    trial.same(ops.variance_along(moved, axis=1), ops.variance_along(x, axis=1))


@law(
    "norm_along.scale",
    ops=["norm_along"],
    clauses=["op.norm_along"],
    formats=palettes.ROOMY,
    pins=a_few,
    effort=0.2,
)
def a_length_scales_with_its_row(trial: Trial) -> None:
    """Scaling a row by a power of two scales its length by just that, even where the format holds
    none of the squares."""
    x = trial.tensor((2, trial.draw.integer(1, 9)), palettes.ordinary)
    top, bottom = x.dtype.max_exponent - 4, x.dtype.min_exponent + 3
    scale = Fraction(2) ** trial.values.choice((top, bottom, top // 2 + 2, bottom // 2 - 2))
    far = Words.of_numbers(x.dtype, x.shape, (each * scale for each in _values_of(trial, x)))
    length, scaled = ops.norm_along(x, axis=1), ops.norm_along(trial.given(far), axis=1)
    owed = (each * scale for each in trial.exact(length))
    trial.same(scaled, Words.of_numbers(x.dtype, length.shape, owed))


def _values_of(trial: Trial, x: Term) -> list[Fraction]:
    """Of an input, without asking the backend."""
    return [exact_value(x.dtype, word) for word in trial.inputs[x.name].unpack()]
