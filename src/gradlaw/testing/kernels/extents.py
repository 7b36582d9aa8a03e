"""Which extents may vary, and how. The reference is asked."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec import ops
from gradlaw.spec.errors import BadRequest, several
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape
from gradlaw.testing.kernels.families import ORDINARY
from gradlaw.testing.kernels.operands import Axis, Extents, Operand
from gradlaw.testing.kernels.references import Declined, Reference

_MOST_TIMES, _MOST_STEPS_OF_NO_LOOP = 8, 24
_IGNORED = -100
"""The target that torch's losses pass over."""


def axes_from(shapes: Sequence[Shape], fixed: Collection[int]) -> list[list[Axis]]:
    """Extents that are equal vary together."""
    return [[Axis("", n) if n == 1 or n in fixed else Axis(str(n)) for n in x] for x in shapes]


def extents_of(operands: Sequence[Operand]) -> dict[str, int]:
    found: dict[str, int] = {}
    for x in operands:
        if len(x.axes) != x.example.ndim:
            axes = several(len(x.axes), "extent")
            raise BadRequest(f"shapes gives {x.name} {axes}, and its example has {x.example.ndim}")
        for axis, extent in zip(x.axes, x.example.shape, strict=True):
            if axis.name:
                found.setdefault(axis.name, extent // axis.times)
            if axis.at(found) != extent:
                raise BadRequest(
                    f"shapes does not fit {x.name}, whose example is {list(x.example.shape)}"
                )
    return found


def _accepted(reference: Reference, arrays: Sequence[Array]) -> Program | None:
    with suppress(Declined):
        program = reference.formula(arrays, anew=True).program
        return None if program.refusal() else program
    return None


def _taken(reference: Reference, extents: Extents) -> Program | None:
    dice = np.random.default_rng(0)
    with suppress(ValueError):  # too few indices to be unique
        return _accepted(reference, [x.drawn(extents, ORDINARY, dice) for x in reference.operands])
    return None


def loops_of(reference: Reference, program: Program, strides: Mapping[str, int]) -> list[str]:
    """The extents that the reference loops over, as a recurrence does over time."""
    extents, found = extents_of(reference.operands), []
    for name in extents if len(program.steps) > _MOST_STEPS_OF_NO_LOOP else ():
        half = extents[name] // 2 // strides.get(name, 1) * strides.get(name, 1)
        halved = half > 1 and _taken(reference, {**extents, name: half})
        if halved and len(halved.steps) < 0.75 * len(program.steps):
            found.append(name)
    return found


def find_limits(reference: Reference, program: Program) -> None:
    """Of each integer operand: the extent that it indexes, and what else it may be."""
    operands, extents = reference.operands, extents_of(reference.operands)
    for operand in (x for x in operands if not (x.dtype or x.is_a_mask)):

        def may_be(number: int, operand: Operand = operand) -> bool:
            limits, changed = np.iinfo(operand.example.dtype), operand.example.copy()
            if not limits.min <= number <= limits.max:
                return False
            changed.flat[-1] = number
            arrays = [changed if x is operand else x.example for x in operands]
            return bool(_accepted(reference, arrays))

        values = np.unique(operand.example)
        others = {axis: axis.at(extents) for x in operands if x is not operand for axis in x.axes}
        longer = sorted(
            (x for x in others if others[x] >= max(values[-1], 2)), key=others.__getitem__
        )
        operand.limit = next(
            (x for x in longer if may_be(others[x] - 1) and not may_be(others[x])), None
        )
        if operand.limit:
            is_outside = (values < 0) | (values >= others[operand.limit])
            operand.ignored = values[is_outside].tolist()
            if _IGNORED not in operand.ignored and may_be(_IGNORED) and not may_be(_IGNORED + 1):
                operand.ignored.append(_IGNORED)
        elif (values < 0).sum() <= 1 and operand.example.itemsize >= 4 and operand.example.ndim:
            # It takes any number, so the example must tell.
            operand.ignored, operand.limit = values[values < 0].tolist(), next(iter(longer), None)
            operand.is_a_length = bool(operand.limit and others[operand.limit] == values[-1])
        writers = (x for x in program.steps if isinstance(x.declaration, ops.PutAt))
        is_written_by = any(operand.name in program.ancestors(x.names[1:2]) for x in writers)
        operand.is_unique = is_written_by and len(values) == operand.example.size


def tie_multiples(reference: Reference) -> None:
    """An extent that must stay twice another, say, varies with it."""
    for (a, longer), (b, shorter) in permutations(extents_of(reference.operands).items(), 2):
        extents, (times, rest) = extents_of(reference.operands), divmod(longer, shorter)
        if rest or not 1 < times <= _MOST_TIMES or not {a, b} <= extents.keys():
            continue
        other = 6 if shorter != 6 else 10
        together, apart = ({**extents, b: other, a: other * times + more} for more in (0, 2))
        if not _taken(reference, apart) and _taken(reference, together):

            def tied(axis: Axis, a: str = a, b: str = b, times: int = times) -> Axis:
                return Axis(b, axis.times * times) if axis.name == a else axis

            for x in reference.operands:
                x.axes, x.limit = list(map(tied, x.axes)), x.limit and tied(x.limit)


def strides_of(operands: Sequence[Operand], program: Program) -> dict[str, int]:
    """What each extent must be a multiple of. One that is split in two stays even."""
    extents, strides = extents_of(operands), dict[str, int]()
    for step in program.resolved().steps:
        op, shape = step.declaration, program.signatures[step.names[0]].shape
        for name, extent in extents.items():
            if isinstance(op, ops.Narrow) and shape[op.axis] == extent and op.length > 1:
                parts = extent // op.length if extent % op.length == 0 else 1
            elif isinstance(op, ops.Unfold) and op.size == 1:
                parts = op.stride if 0 <= extent - shape[op.axis] < op.stride else 1
            else:
                continue
            if parts <= _MOST_TIMES and extent % parts == 0:
                strides[name] = int(np.lcm(strides.get(name, 1), parts))
    for x in operands:
        for name in (x.axes[axis].name for axis, _ in x.repeats):
            strides[name] = int(np.lcm(strides.get(name, 1), 2))
    return strides
