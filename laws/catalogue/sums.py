"""`sum_to_size`, `reduce_to`, and the order of every sum."""

from itertools import product
from math import prod

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.shapes import draw_expansion, draw_reduction, draw_shape
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.oracles import ordered_sum
from gradlaw.laws.search.law import each_palette, law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.reference import scalars
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs, Refused
from gradlaw.spec.ops.broadcasting import ReduceTo, SumToSize
from gradlaw.spec.rounding import convert
from gradlaw.spec.shapes import Shape, with_rank
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words


def _any_target(trial: Trial, x: Term) -> Shape:
    """A reduction of x's shape, a broadcast of it, or a shape that has nothing to do with it."""
    draw = trial.draw.choice((draw_reduction, draw_reduction, draw_expansion, None))
    return draw(trial.draw, x.shape) if draw else draw_shape(trial.draw)


def _widened(words: Words) -> list[int]:
    return [convert(words.dtype, words.dtype.accumulator, word) for word in words.unpack()]


def _at_low_ranks_too(setting: Setting) -> list[Pin]:
    return [*(Pin(palettes.negative_zeros, shape=x) for x in ((), (1,))), *each_palette(setting)]


@law(
    "sum_to_size.identity",
    ops=["sum_to_size"],
    clauses=["op.sum_to_size", "number.nan"],
    pins=_at_low_ranks_too,
)
def equal_shapes_keep_every_word(trial: Trial) -> None:
    """Summing to the tensor's own shape returns its exact words: -0.0 stays -0.0."""
    x = trial.tensor()
    trial.same(ops.sum_to_size(x, shape=x.shape), x)


def _of_the_same_size(setting: Setting) -> list[Pin]:
    pairs = (((1,), ()), ((1, 3), (3,)))
    return [Pin(palettes.negative_zeros, call(setting.op, x, shape=shape)) for x, shape in pairs]


@law(
    "sum_to_size.adds",
    ops=["sum_to_size"],
    clauses=["op.sum_to_size", "sum.order"],
    pins=_of_the_same_size,
    effort=0,
)
def dropping_an_axis_of_one_is_a_sum(trial: Trial) -> None:
    """Only equal shapes keep -0.0: summing away an axis of extent 1 gives +0.0."""
    _, y = trial.applied()
    trial.same(y, Words.pack(y.dtype, y.shape, [0] * prod(y.shape)))


@law("sum_to_size.retains", ops=["sum_to_size"], clauses=["op.sum_to_size", "tensor.immutable"])
def the_input_is_left_as_it_was(trial: Trial) -> None:
    """`sum_to_size` leaves its input as it was, whether it succeeds or not."""
    x = trial.tensor()
    trial.hear(trial.attempt(SumToSize(_any_target(trial, x)), [x]))
    ops.sum_to_size(x, shape=draw_reduction(trial.draw, x.shape))
    trial.same(x, trial.inputs[x.name])


@law("sum_to_size.reduces", ops=["sum_to_size"], uses=["reduce_to"], clauses=["op.sum_to_size"])
def any_other_shape_is_reduce_to(trial: Trial) -> None:
    """On any other shape `sum_to_size` is exactly `reduce_to`, errors included."""
    x = trial.tensor()
    shape = _any_target(trial, x)
    if shape == x.shape:
        shape = shape[1:] if shape else (1,)
    summed, reduced = (trial.hear(trial.attempt(op(shape), [x])) for op in (SumToSize, ReduceTo))
    if summed.judgement.verdict is reduced.judgement.verdict is Verdict.EXACT:
        match summed.expected, reduced.expected:
            case Outputs(left), Outputs(right):
                trial.holds(is_same(right["result"], left["result"]), f"They differ on {shape}.")
            case Refused(left_error), Refused(right_error):
                trial.holds(left_error == right_error, f"{left_error} is not {right_error}.")
            case _:
                trial.holds(False, f"Only one of them refuses {shape}.")


@law("reduce_to.order", ops=["reduce_to"], clauses=["op.reduce_to", "sum.order", "sum.accumulator"])
def one_left_fold_from_positive_zero(trial: Trial) -> None:
    """Each result is one left fold from +0.0 over its terms in row-major order."""
    x = trial.tensor()
    y = ops.reduce_to(x, shape=draw_reduction(trial.draw, x.shape))
    target = with_rank(y.shape, len(x.shape))
    terms: dict[Shape, list[int]] = {index: [] for index in product(*map(range, target))}
    for index, word in zip(product(*map(range, x.shape)), _widened(trial.words(x)), strict=True):
        terms[tuple(i if n != 1 else 0 for i, n in zip(index, target, strict=True))].append(word)
    trial.same(y, Words.pack(x.dtype, y.shape, (ordered_sum(x.dtype, t) for t in terms.values())))


@law("reduce_to.errors", ops=["reduce_to"], clauses=["op.reduce_to"], one_format=True, effort=3)
def three_outcomes(trial: Trial) -> None:
    """Shapes that do not broadcast give IncompatibleBroadcast; those that broadcast to another
    shape than x's give NotReducible; and all others succeed."""
    x = trial.tensor()
    shape = _any_target(trial, x)
    rank = max(len(shape), len(x.shape))
    pairs = list(zip(with_rank(x.shape, rank), with_rank(shape, rank), strict=True))
    owed = None
    if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
        owed = "IncompatibleBroadcast"
    elif rank > len(x.shape) or any(own == 1 != target for own, target in pairs):
        owed = "NotReducible"
    expected = trial.hear(trial.attempt(ReduceTo(shape), [x])).expected
    given = expected.error if isinstance(expected, Refused) else None
    trial.holds(given == owed, f"Reducing to {list(shape)} gives {given}, not {owed}.")


@law(
    "sum_along.reduces", ops=["sum_along"], uses=["reduce_to", "reshape"], clauses=["op.sum_along"]
)
def one_axis_is_a_special_case(trial: Trial) -> None:
    """`sum_along` is `reduce_to` with that axis at extent 1, and then removed."""
    x = trial.tensor(draw_shape(trial.draw, least_rank=1))
    axis = trial.draw.integer(0, len(x.shape) - 1)
    y = ops.sum_along(x, axis=axis)
    kept = ops.reduce_to(x, shape=[1 if a == axis else n for a, n in enumerate(x.shape)])
    trial.same(y, ops.reshape(kept, shape=y.shape))


@law("matmul.order", ops=["matmul"], clauses=["op.matmul", "sum.order"])
def rounded_products_in_ascending_order(trial: Trial) -> None:
    """Each product is rounded in the accumulator's format, then folded over ascending k."""
    inner = trial.draw.choice((1, 2, 3, 5, 9, 0))
    a, b = trial.tensor((1, inner)), trial.tensor((inner, 1))
    y = a @ b
    pairs = zip(_widened(trial.words(a)), _widened(trial.words(b)), strict=True)
    products = (scalars.mul(a.dtype.accumulator, left, right) for left, right in pairs)
    trial.same(y, Words.pack(a.dtype, (1, 1), [ordered_sum(a.dtype, products)]))


@law("fold.order", ops=["fold"], uses=["scatter", "reshape"], clauses=["op.fold", "op.scatter"])
def windows_add_in_ascending_order(trial: Trial) -> None:
    """`fold` is `scatter` of the lanes, window after window."""
    windows, size, stride = (trial.draw.integer(1, 4) for _ in range(3))
    extent = (windows - 1) * stride + size
    x = trial.tensor((windows, size))
    indices = [window * stride + lane for window in range(windows) for lane in range(size)]
    lanes = ops.reshape(x, shape=(windows * size,))
    trial.same(
        ops.fold(x, axis=0, size=size, stride=stride, extent=extent),
        ops.scatter(lanes, axis=0, indices=indices, extent=extent),
    )


@law("mean.constant", ops=["mean"], clauses=["op.mean", "sum.accumulator"], effort=0.3)
def the_mean_of_equal_numbers(trial: Trial) -> None:
    """The mean of equal small integers is that integer: the sum neither stalls nor overflows."""
    number = trial.values.choice((1, 3, -2, 7))
    x = trial.filled((trial.draw.choice((1, 3, 7, 49, 300)),), number)
    trial.same(ops.mean(x), Words.of_numbers(x.dtype, (), [number]))


@law("sum.linear", ops=["sum"], uses=["add"], clauses=["bound.certificate"], formats=palettes.ROOMY)
def sums_are_linear_where_they_are_exact(trial: Trial) -> None:
    """On small integers, sum(a + b) is sum(a) + sum(b)."""
    shape = (trial.draw.integer(1, 5), trial.draw.integer(1, 5))
    a, b = (trial.tensor(shape, palettes.integers) for _ in range(2))
    trial.same(ops.sum(a + b), ops.sum(a) + ops.sum(b))
