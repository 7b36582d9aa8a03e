"""What every op checks beside its own rule: its operands' formats, its axes, and the limits."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, product, repeat
from math import prod
from typing import Any, cast

from gradlaw.laws.generators.calls import Call, signatures_of
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.proofs.calls import RANK
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover, z3
from gradlaw.laws.proofs.symbols.integers import any_shape
from gradlaw.laws.proofs.symbols.paths import paths
from gradlaw.spec import limits, traits
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import (
    BadAxis,
    BadExtent,
    BadRank,
    FormatMismatch,
    NotDifferentiable,
    Refusal,
    TooLarge,
)
from gradlaw.spec.families import FORWARD_OPS, SPECIALISED
from gradlaw.spec.formats import DTYPES, FORMATS, INTEGERS, KINDS, Format, boolean, float32, int64
from gradlaw.spec.operands import Operand, Role
from gradlaw.spec.ops import OPS, Comparison, Grad, Ranking, matrices
from gradlaw.spec.ops.gradient import Derivative
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.traits import AlongAxis, Decides, Elementwise, Moves

# With these, an op is valid on a shape of ones.
_VALID: dict[str, Any] = {
    "axis": 0,
    "size": 1,
    "stride": 1,
    "extent": 1,
    "start": 0,
    "length": 1,
    "indices": [0],
}
_VALID |= {"shape": [], "axes": [], "eps": 0, "num_groups": 1, "targets": []}


def _valid(op: type[Op]) -> Any:
    return op.build({name: _VALID[name] for name in op.declared if name in _VALID})


def _checked(op: Op, operands: list[Signature]) -> Any:
    try:
        return op.check(operands)
    except Refusal as refusal:
        return type(refusal)


def _kinds_taken(op: Op) -> Collection[Format]:
    """The table of `number.kinds`."""
    if isinstance(op, Moves | Comparison) or op.name in ("add", "mul", "detach"):
        return KINDS.values()
    return INTEGERS if isinstance(op, Ranking) or op.name in ("sub", "sort") else ()


def _format_owed(op: Op, formats: Sequence[Format]) -> object:
    if isinstance(op, Derivative):
        y, seed, x = formats
        if not (y.is_float and x.is_float):
            return NotDifferentiable
        start, end = (y, x) if isinstance(op, Grad) else (x, y)
        return end if seed is start else FormatMismatch
    numbers, roles = set(), chain((x.role for x in op.present), repeat(Role.NUMBER))
    for dtype, role in zip(formats, roles, strict=False):
        if dtype not in {Role.BOOL: [boolean], Role.INDEX: INTEGERS}.get(role, [dtype]):
            return FormatMismatch
        if role not in (Role.BOOL, Role.INDEX) and (role, dtype) != (Role.MASK, boolean):
            numbers.add(dtype)
    if len(numbers) > 1 or numbers - {*FORMATS.values(), *_kinds_taken(op)}:
        return FormatMismatch
    if isinstance(op, Decides):
        return boolean if isinstance(op, Elementwise) else int64
    return numbers.pop()


def _mixtures(count: int) -> Iterable[Sequence[Format]]:
    if count <= 3:
        return product(DTYPES.values(), repeat=count)
    places = product(DTYPES.values(), DTYPES.values(), range(count))
    return ([odd if at == place else usual for at in range(count)] for usual, odd, place in places)


@proof(
    "formats.must_agree",
    clauses=["number.promotion", "number.kinds", "shape.index", "op.grad", "op.jvp", "grad.kinds"],
    bounds=(
        "every op but `cast` and those of accelerators, with all its optional operands; every"
        " format and kind at each operand, and of more than three operands, at one at a time"
    ),
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "promotion to the wider format",
            Op,
            "result_format",
            lambda real, op, *formats: max(formats, key=lambda dtype: dtype.bits),
        ),
        Control(
            "a float taken for a mask",
            Operand,
            "is_number",
            lambda real, operand, dtype: operand.role is not Role.BOOL and real(operand, dtype),
        ),
    ],
)
def nothing_is_promoted(prover: Prover) -> None:
    """Numbers of one format or kind that the op takes give that, or a mask, or positions. Anything
    else gives FormatMismatch, as a mask or indices of the wrong kind do. The x of `grad` and `jvp`
    may have a format of its own, and a kind has no derivative."""
    for declaration in (op for op in OPS.values() if op.name not in ("cast", *SPECIALISED)):
        op = replace(_valid(declaration), given=tuple(x.name for x in declaration.optional))
        for formats in _mixtures(len(op.present) if op.arity else 3):
            try:
                got = op.result_format(*formats)
            except Refusal as refusal:
                got = type(refusal)
            prover.same(got, _format_owed(op, formats), (op.name, formats))


def _with_stated_shapes() -> Iterator[Call]:
    """Each op's example, with each choice of optional operands that the clause allows."""
    for name in (x for x in FORWARD_OPS if any(not y.is_batched for y in OPS[x].optional)):
        example, optional = standard_calls(name, [])[0], [x.name for x in OPS[name].optional]
        required, operands = example.operands[: example.op.arity], OPS[name].operands
        x, result = example.shapes[0], cast("Shape", example.result)
        for count in range(1, len(optional) + 1):
            for given in combinations(optional, count):
                if ("running_mean" in given) == ("running_var" in given):
                    op = replace(example.op, given=given)
                    length = result[-1 if operands[0].is_batched else 1] if result else x[0]
                    op = op if result else replace(op, targets=())  # type: ignore[call-arg]
                    yield Call(op, (*required, *[(length,)] * count))


@proof(
    "operands.stated_shapes",
    clauses=["shape.stated", "shape.optional"],
    bounds=(
        "the example of each op with optional operands that are not stretched; every choice of"
        " them; each in turn at every shape of rank to 2 with extents 0, 1, its own and one more"
    ),
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "a bias that stretches",
            matrices,
            "require_shape",
            lambda real, name, shape, wanted: None if shape == (1,) else real(name, shape, wanted),
        )
    ],
)
def a_bias_is_not_stretched(prover: Prover) -> None:
    """A weight, a bias, a statistic or a tensor of targets may be left out. If it is given, another
    rank is BadRank and another extent BadExtent."""
    for call in _with_stated_shapes():
        (length,) = call.shapes[-1]
        others = (x for rank in range(3) for x in product((0, 1, length, length + 1), repeat=rank))
        for shape, at in product(others, range(-len(call.op.given), 0)):
            shapes = list(call.shapes)
            shapes[at] = shape
            outcome = _checked(call.op, signatures_of(call.op, shapes, float32))
            owed = None if shape == (length,) else BadExtent if len(shape) == 1 else BadRank
            prover.same(None if isinstance(outcome, tuple) else outcome, owed, (call, shapes))


_OF_THE_RESULT = {"unsqueeze": 1, "broadcast_along": 1, "fold": -1}
"""How many more axes the result has, for the ops that count among those."""


@proof(
    "axes.count_from_the_end",
    clauses=["shape.axis", "error.names"],
    bounds=f"every public op with an `axis`; rank to {RANK}; axes from {-RANK - 2} to {RANK + 2}",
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
    for op in (_valid(op) for op in OPS.values() if issubclass(op, AlongAxis) and not op.internal):
        for rank in range(2 if op.name == "fold" else 0, RANK + 1):
            axes = range(rank + _OF_THE_RESULT.get(op.name, 0))
            # Indices of rank 1 leave the rank as it is.
            ones = [(1,) * (1 if x.role and not x.axes else rank) for x in op.operands]
            for axis in range(-RANK - 2, RANK + 3):
                outcome = _checked(replace(op, axis=axis), signatures_of(op, ones, float32))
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
