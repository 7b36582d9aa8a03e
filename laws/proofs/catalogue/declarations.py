"""What every op checks beside its own rule: its operands' formats, its axes, and the limits."""

from dataclasses import fields, replace
from itertools import product
from math import prod
from typing import Any

from gradlaw.laws.proofs.calls import RANK
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover, z3
from gradlaw.laws.proofs.symbols.integers import any_shape
from gradlaw.laws.proofs.symbols.paths import paths
from gradlaw.spec import limits, traits
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadAxis, FormatMismatch, Refusal, TooLarge
from gradlaw.spec.formats import FORMATS, float32
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import AlongAxis

# With these, an op is valid on a shape of ones.
_VALID = {"axis": 0, "size": 1, "stride": 1, "extent": 1, "start": 0, "length": 1, "indices": [0]}


def _valid(op: type[Op]) -> Any:
    return op.build({each.name: _VALID[each.name] for each in fields(op) if each.name in _VALID})


def _checked(op: Op, operands: list[Signature]) -> Any:
    try:
        return op.check(operands)
    except Refusal as refusal:
        return type(refusal)


@proof(
    "formats.must_agree",
    clauses=["number.promotion", "op.grad"],
    bounds="every op of two operands or more, with every format at each operand",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "promotion to the wider format",
            Op,
            "result_format",
            lambda real, op, *formats: max(formats, key=lambda dtype: dtype.bits),
        )
    ],
)
def nothing_is_promoted(prover: Prover) -> None:
    """Operands of one format give that format, and any others FormatMismatch. The x of `grad` may
    have a format of its own, which is then the result's."""
    for op in (_valid(op) for op in OPS.values() if op.arity != 1):
        for formats in product(FORMATS.values(), repeat=op.arity or 3):
            outcome = _checked(op, [Signature(dtype, (1, 1, 1, 1)) for dtype in formats])
            agree = len(set(formats[:2] if op.name == "grad" else formats)) == 1
            got = outcome[1].dtype if isinstance(outcome, tuple) else outcome
            prover.same(got, formats[-1] if agree else FormatMismatch, f"{op.name} of {formats}")


_OF_THE_RESULT = {"unsqueeze": 1, "broadcast_along": 1, "fold": -1}
"""How many more axes the result has, for the ops that count among those."""


@proof(
    "axes.count_from_the_end",
    clauses=["shape.axis", "error.names"],
    bounds=f"every op with an `axis`; rank to {RANK}; axes from {-RANK - 2} to {RANK + 2}",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "an axis that wraps around",
            traits,
            "resolve_axis",
            lambda real, axis, rank: axis % rank if rank else real(axis, rank),
        )
    ],
)
def a_negative_axis_is_the_same_op(prover: Prover) -> None:
    """An op with a negative axis is the op with that axis counted from the end, and an axis out
    of range gives BadAxis."""
    for op in (_valid(op) for op in OPS.values() if issubclass(op, AlongAxis)):
        for rank in range(2 if op.name == "fold" else 0, RANK + 1):
            axes = range(rank + _OF_THE_RESULT.get(op.name, 0))
            for axis in range(-RANK - 2, RANK + 3):
                outcome = _checked(replace(op, axis=axis), [Signature(float32, (1,) * rank)])
                in_range = -len(axes) <= axis < len(axes)
                expected = replace(op, axis=axes[axis]) if in_range else BadAxis
                got = outcome[0] if isinstance(outcome, tuple) else outcome
                prover.same(got, expected, f"{op.name}, axis {axis} at rank {rank}")


@proof(
    "limits.elements",
    clauses=["error.limits"],
    bounds=f"all extents; rank to {RANK}; the default limit on elements",
    controls=[
        Control(
            "no limit on an empty shape",
            limits,
            "check_shape",
            lambda real, shape: None if 0 in shape else real(shape),
        )
    ],
)
def a_large_shape_is_refused(prover: Prover) -> None:
    """A shape gives TooLarge just when the product of its extents, with 0 counted as 1, passes
    the limit."""
    for rank in range(1, RANK + 1):
        for path in paths(prover):
            shape = any_shape(path, "x", rank)
            elements = prod(z3.If(extent.term == 0, 1, extent.term) for extent in shape)
            try:
                limits.check_shape(shape)
            except TooLarge:
                path.prove(elements > limits.current().elements, "TooLarge")
            else:
                path.prove(elements <= limits.current().elements, "no error")
