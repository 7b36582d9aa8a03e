"""Ties, NaN and the losers' gradients."""

from functools import reduce
from math import inf, nan, prod

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.rounding import word_of
from gradlaw.spec.words import Words


def _zeros_like(x: Term) -> Words:
    return Words.pack(x.dtype, x.shape, [0] * prod(x.shape))


@law(
    "maximum.ties",
    ops=["maximum", "minimum"],
    uses=["grad"],
    clauses=["selection.ties", "op.maximum", "op.minimum"],
    effort=0.3,
)
def a_tie_goes_left(trial: Trial) -> None:
    """On a tie the left operand gets the cotangent's word, and the right one +0.0."""
    a = trial.tensor()
    b = trial.given(trial.inputs[a.name])
    y = getattr(ops, trial.op)(a, b)
    cotangent = trial.cotangent(y)
    to_a, to_b = trial.grad(y, cotangent, a), trial.grad(y, cotangent, b)
    trial.same(to_a, cotangent)
    trial.same(to_b, _zeros_like(b))


@law("maximum.losers", ops=["maximum"], uses=["grad"], clauses=["selection.gradient"], effort=0.3)
def a_loser_gets_positive_zero(trial: Trial) -> None:
    """The loser's gradient is +0.0 under any cotangent, an infinite or a negative one too."""
    a = trial.tensor(palette=palettes.positive)
    b = trial.tensor(a.shape, palettes.negative)
    y = ops.maximum(a, b)
    trial.same(trial.grad(y, trial.tensor(y.shape, letter="g"), b), _zeros_like(b))


@law("max_along.nan", ops=["max_along", "min_along"], clauses=["selection.nan"], effort=0.3)
def nan_propagates(trial: Trial) -> None:
    """A NaN operand makes the maximum NaN, and the minimum too."""
    x = trial.tensor((trial.draw.choice((2, 3, 9, 33, 70)),), palettes.one_nan)
    trial.same(getattr(ops, trial.op)(x, axis=0), Words.of_numbers(x.dtype, (), [nan]))


@law(
    "max_along.fold",
    ops=["max_along"],
    uses=["maximum", "narrow", "squeeze"],
    clauses=["op.max_along", "selection.ties"],
    effort=0.5,
)
def a_left_fold_of_maximum(trial: Trial) -> None:
    """`max_along` picks the word that a left fold of `maximum` picks."""
    x = trial.tensor((trial.draw.integer(1, 4), 3))
    lanes = [ops.narrow(x, axis=0, start=lane, length=1) for lane in range(x.shape[0])]
    trial.same(ops.max_along(x, axis=0), ops.squeeze(reduce(ops.maximum, lanes), axis=0))


@law("max_pool.ties", ops=["max_pool"], uses=["grad"], clauses=["op.max_pool", "selection.ties"])
def the_earliest_maximal_lane_wins(trial: Trial) -> None:
    """A window's gradient goes to its earliest maximal lane, in row-major order."""
    size = trial.draw.integer(2, 3)
    x = trial.tensor((1, 1, size, size), palettes.ties)
    y = ops.max_pool(x, size=size, stride=size)
    gradient = trial.grad(y, trial.filled(y.shape, 1, "g"), x)
    lanes = trial.exact(x)
    winner = lanes.index(max(lanes))
    trial.same(
        gradient, Words.of_numbers(x.dtype, x.shape, (int(i == winner) for i in range(size**2)))
    )


@law(
    "max_pool.padding",
    ops=["max_pool"],
    uses=["grad"],
    clauses=["op.max_pool"],
    formats=palettes.ROOMY,
    effort=0.3,
)
def padding_never_wins(trial: Trial) -> None:
    """A lane outside the input never wins, not even against -inf, so no gradient is lost."""
    x = trial.filled((1, 1, 3, trial.draw.integer(1, 4)), trial.values.choice((-inf, -1)))
    y = ops.max_pool(x, size=trial.draw.integer(2, 3), stride=trial.draw.integer(1, 2), padding=1)
    total = sum(trial.exact(trial.grad(y, trial.filled(y.shape, 1, "g"), x)))
    trial.holds(total == prod(y.shape), f"The gradients sum to {total}, not {prod(y.shape)}.")


@law("kinks.zero", ops=["relu", "abs"], uses=["grad"], clauses=["op.relu", "op.abs"], effort=0.3)
def the_gradient_at_the_kink(trial: Trial) -> None:
    """At a zero of either sign, `relu` and `abs` give +0.0, and so does their gradient."""
    x = trial.given(Words.pack(trial.dtype, (2,), [0, word_of(trial.dtype, -0.0)]))
    y = getattr(ops, trial.op)(x)
    trial.same(trial.grad(y, trial.tensor(y.shape, letter="g"), x), _zeros_like(x))
    trial.same(y, _zeros_like(x))
