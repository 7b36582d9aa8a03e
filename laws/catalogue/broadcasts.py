"""What the broadcasts repeat, and what their gradients sum."""

from itertools import product

from gradlaw.laws.generators.shapes import draw_reduction
from gradlaw.laws.search.law import law
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words


def _repeated(x: Words, new_axes: Shape, shape: Shape) -> Words:
    """Each index reads x at the same index, less the new axes."""
    at = dict(zip(product(*map(range, x.shape)), x.unpack(), strict=True))
    indices = product(*map(range, shape))
    kept = (tuple(i for axis, i in enumerate(index) if axis not in new_axes) for index in indices)
    return Words.pack(x.dtype, shape, map(at.__getitem__, kept))


@law("broadcast_along.repeats", ops=["broadcast_along"], clauses=["op.broadcast_along"])
def every_slice_is_the_operand(trial: Trial) -> None:
    """Every slice along the new axis is the operand, whatever the other extents are."""
    (x,), y = trial.applied()
    trial.same(y, _repeated(trial.words(x), (trial.steps[-1].params["axis"],), y.shape))


@law("broadcast_axes.repeats", ops=["broadcast_axes"], clauses=["op.broadcast_axes"])
def the_new_axes_are_the_named_ones(trial: Trial) -> None:
    """The result does not vary along `axes`, and along the others it is the operand."""
    (x,), y = trial.applied()
    trial.same(y, _repeated(trial.words(x), trial.steps[-1].params["axes"], y.shape))


@law(
    "broadcast_axes.gradient",
    ops=["broadcast_axes"],
    uses=["grad", "sum_to_size", "reshape"],
    clauses=["op.broadcast_axes", "sum.order"],
)
def one_sum_over_all_new_axes(trial: Trial) -> None:
    """The gradient of `broadcast_axes` is one sum over all the new axes."""
    (x,), y = trial.applied()
    new_axes, cotangent = trial.steps[-1].params["axes"], trial.cotangent(y)
    summed = ops.sum_to_size(
        cotangent, shape=[1 if a in new_axes else n for a, n in enumerate(y.shape)]
    )
    trial.same(trial.grad(y, cotangent, x), ops.reshape(summed, shape=x.shape))


@law(
    "broadcast.gradient",
    ops=["add"],
    uses=["grad", "sum_to_size"],
    clauses=["shape.broadcast", "op.sum_to_size"],
)
def a_stretched_operand_gets_sum_to_size(trial: Trial) -> None:
    """In a + b, b's gradient is `sum_to_size` of the cotangent: -0.0 stays on equal shapes."""
    a = trial.tensor()
    b = trial.tensor(draw_reduction(trial.draw, a.shape))
    y = a + b
    cotangent = trial.tensor(y.shape, letter="g")
    trial.same(trial.grad(y, cotangent, b), ops.sum_to_size(cotangent, shape=b.shape))
