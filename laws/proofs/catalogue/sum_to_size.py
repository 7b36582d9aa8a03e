"""The three laws of `sum_to_size`, and the errors that it shares with `reduce_to`."""

from itertools import product
from math import prod
from typing import Any

from gradlaw.engine.tensor import Tensor
from gradlaw.laws.catalogue.refusals import broadcasting
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.proofs.calls import EXTENT, RANK, bounds_of, reductions, shapes
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.laws.proofs.symbols.expressions import Spelled, spelled, unknown
from gradlaw.reference.loops import Loops
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import IncompatibleBroadcast, NotReducible, Refusal
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops.broadcasting import ReduceTo, SumToSize
from gradlaw.spec.shapes import Shape

_EVERY_PAIR = f"every pair of shapes of rank to {RANK}, extents 0 to {EXTENT}"


def _outcome(op: Op, x: Tensor) -> Spelled | type[Refusal]:
    try:
        return spelled(op(x))
    except Refusal as refusal:
        return type(refusal)


def _one_error_for_both(real: Any, op: ReduceTo, *operands: Shape) -> Any:
    try:
        return real(op, *operands)
    except NotReducible as refusal:
        raise IncompatibleBroadcast(refusal) from None


ONE_ERROR_FOR_BOTH = Control("one error for both", ReduceTo, "result_shape", _one_error_for_both)


@proof(
    "reduce_to.which_error",
    clauses=["op.reduce_to", "error.names"],
    bounds=_EVERY_PAIR,
    strength=Strength.ENUMERATED,
    controls=[ONE_ERROR_FOR_BOTH],
)
def each_pair_of_shapes_has_its_error(prover: Prover) -> None:
    """A target that stretches to x's shape succeeds; any other gives NotReducible if the two
    broadcast, and IncompatibleBroadcast if they do not."""
    for shape in shapes():
        x, valid = unknown("x", shape), set(reductions(shape))
        for target in shapes():
            outcome, call = _outcome(ReduceTo(target), x), Call(ReduceTo(target), (shape,))
            if target in valid:
                prover.holds(isinstance(outcome, tuple), call)
            else:
                error = NotReducible if broadcasting(shape, target) else IncompatibleBroadcast
                prover.same(outcome, error, call)


@proof(
    "sum_to_size.keeps_words",
    clauses=["op.sum_to_size", "number.nan"],
    bounds=f"{bounds_of('sum_to_size')}; every format",
    controls=[
        Control(
            "a missing identity case",
            SumToSize,
            "compose",
            lambda real, op, x: ReduceTo(op.shape)(x),
        )
    ],
)
def equal_shapes_give_the_input(prover: Prover) -> None:
    """On equal shapes `sum_to_size` succeeds with the input's elements, and computes nothing."""
    for shape, dtype in product(shapes(), FORMATS.values()):
        op, x = SumToSize(shape), unknown("x", shape, dtype)
        prover.same(_outcome(op, x), spelled(x), Call(op, (shape,)))


def _reshaping_when_it_can(real: Any, op: SumToSize, x: Tensor) -> Any:
    return unknown("x", op.shape) if prod(op.shape) == prod(x.shape) else real(op, x)


@proof(
    "sum_to_size.is_reduce_to",
    clauses=["op.sum_to_size"],
    bounds=f"all values; {_EVERY_PAIR}; float32",
    controls=[Control("an identity on equal sizes", SumToSize, "compose", _reshaping_when_it_can)],
)
def other_shapes_give_reduce_to(prover: Prover) -> None:
    """On any other shape `sum_to_size` gives the expressions of `reduce_to`, or its error."""
    for target in shapes():
        op, reducing = SumToSize(target), ReduceTo(target)
        for x in (unknown("x", shape) for shape in shapes() if shape != target):
            prover.same(_outcome(op, x), _outcome(reducing, x), Call(op, (x.shape,)))


def _in_place(real: Any, loops: Loops[str], x: Any, shape: Shape) -> Any:
    result = real(loops, x, shape)
    object.__setattr__(x, "elements", (result.elements + x.elements)[: len(x.elements)])
    return result


@proof(
    "sum_to_size.leaves_input",
    clauses=["op.sum_to_size", "tensor.immutable"],
    bounds=f"all values; {_EVERY_PAIR}; float32",
    controls=[Control("a sum in place", Loops, "reduce_to", _in_place)],
)
def the_input_is_left_as_it_was(prover: Prover) -> None:
    """`sum_to_size` leaves its input as it was, whether it succeeds or not."""
    for shape in shapes():
        x, before = unknown("x", shape), spelled(unknown("x", shape))
        for op in map(SumToSize, shapes()):
            _outcome(op, x)
            prover.same(spelled(x), before, Call(op, (shape,)))
