"""Operands by their roles: indices that fit, masks, statistics, and the variants of a call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast.arrays import NUMPY_TYPES, Array, to_words
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.palettes import Dice, draw_words
from gradlaw.laws.generators.sources import Source
from gradlaw.spec import parameters as p
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import INTEGERS, Format, boolean, int32, int64
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import Attention, ConvTranspose2d, CrossEntropy, Pool
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import Convolves, Decides, Elementwise, Indexed
from gradlaw.spec.words import Words

_DEPTHWISE = -1
# Beside the value that a call has. Every format holds these literals.
_SWITCHES: dict[object, Sequence[Any]] = {
    bool: (True, False),
    p.Approximation: ("tanh", "none"),
    p.Scale: (0.3, None),
    p.Correction: (1.0, 0.0),
    p.Diagonal: (-1, 0, 2),
    p.Ignored: (-100, 0, 1, None),
    p.Groups: (2, _DEPTHWISE, 1),
}
_PADDINGS = (1, 2, 0)
# A library may take a zero for a number that was left out.
_LITERALS = ((-0.5, 2.0), (0.0, 2.0), (-0.5, 0.0))


def role_of(op: Op, position: int) -> Role:
    return op.present[position].role if op.has_roles else Role.NUMBER


def has_gradient(op: Op, position: int, dtype: Format) -> bool:
    operand = op.present[position if op.has_roles else 0]
    return operand.has_gradient(dtype) and not isinstance(op, Decides)


def kinds_missing(op: type[Op], kinds: Sequence[Format]) -> list[Format]:
    """What every call of the op needs, and is not among these."""
    roles = {operand.role for operand in op.operands}
    needed = [op.gives, boolean if Role.BOOL in roles else None]
    needed += [int64] if Role.INDEX in roles and int32 not in kinds else []
    return [kind for kind in dict.fromkeys(needed) if kind and kind not in kinds]


def words_for(
    source: Source, valid: Call, position: int, dtype: Format, kinds: Sequence[Format]
) -> Words | None:
    """None for an operand that any palette suits."""
    role, shape = role_of(valid.op, position), valid.operands[position]
    if role in (Role.NUMBER, Role.MEAN) or not isinstance(shape, tuple):
        return None
    if role is Role.VARIANCE:
        return draw_words(source, palettes.positive, dtype, shape, position)
    if role is Role.MASK and (boolean not in kinds or source.one_in(3)):
        return draw_words(source, source.choice((rows.scattered, rows.masked)), dtype, shape, 0)
    dice = Dice(source, shape, dtype, position, (len(shape) - 1,))
    if role is not Role.INDEX:
        return to_words(np.broadcast_to(_mask(dice, is_of_keys=role is Role.MASK), shape))
    listed = [kind for kind in INTEGERS if kind in kinds] or [int64]
    kind = listed[0 if dice.whole >> 32 & 3 == 0 else -1]
    return to_words(_indices(dice, valid).astype(NUMPY_TYPES[kind]).reshape(shape))


def _mask(dice: Dice, *, is_of_keys: bool) -> Array:
    """Kernels have shortcuts for blocks that are all true or all false."""
    scattered = dice.roll(2).reshape(dice.shape) == 0
    cut = dice.row_roll(max(dice.length, 1), 1)
    patterns = [scattered, dice.along <= cut, dice.along >= cut, dice.along <= dice.row_numbers]
    patterns += [scattered | (dice.along == cut), np.array(True), dice.along >= dice.length - 3]
    patterns += [scattered & (dice.row_numbers % 3 != 1) if is_of_keys else np.array(False)]
    return np.asarray(patterns[dice.whole % len(patterns)])


def _indices(dice: Dice, valid: Call) -> Array:
    """Kernels have shortcuts for runs, for sorted indices and for repeats."""
    op, x = valid.op, valid.shapes[0]
    axis = op.axis if isinstance(op, Indexed) else -1
    extent = max(x[axis], 1) if -len(x) <= axis < len(x) else 1
    anywhere, run = dice.roll(extent), np.arange(dice.size)
    patterns = [anywhere, ~run % extent, np.sort(anywhere), anywhere, extent - 1 - anywhere % 3]
    patterns += [(run + extent - dice.size) % extent, anywhere]
    indices = np.asarray(patterns[dice.whole % len(patterns)] % extent)
    if isinstance(op, CrossEntropy) and op.ignore_index is not None:
        return np.where(dice.roll(3, byte=5) == 1, op.ignore_index, indices)
    from_the_end = isinstance(op, Indexed) and dice.whole >> 16 & 3 == 3
    return indices - extent * dice.roll(2, byte=5) if from_the_end else indices


def _choices(op: Op) -> Iterator[tuple[str, Sequence[Any]]]:
    """What a variant may change, with the values that are furthest from the plain call first."""
    names = [operand.name for operand in op.optional]
    if names:
        some = [tuple(names), *((name,) for name in names), tuple(names[:2]), tuple(names[2:]), ()]
        yield "given", list(dict.fromkeys(some))
    for name, field in op.declared.items():
        if field.type in _SWITCHES or name in op.added:
            yield name, _SWITCHES.get(field.type, _PADDINGS)
    if op.takes_literal and (op.has_roles or names or isinstance(op, Decides)):
        yield "literals", (True, False)


def variant(valid: Call, turn: int) -> Call | None:
    """The call with other optional operands and switches. Each turn gives the next valid one."""
    choices = dict(_choices(valid.op))
    every = list(product(*choices.values())) if choices else []
    for at in range(len(every)):
        found = _changed(
            valid, dict(zip(choices, every[(turn + at) % len(every)], strict=True)), turn
        )
        if found != valid and found.result is not None:
            return found
    return None


def _changed(valid: Call, changes: dict[str, Any], turn: int) -> Call:
    required = valid.shapes[: valid.op.arity]
    with_literals = changes.pop("literals", False)
    is_unusual = turn % 5 == 1  # libraries decline such calls, so most must be of the usual kind
    if changes.get("groups") == _DEPTHWISE:
        changes["groups"] = max(required[0][1], 1)
    if isinstance(valid.op, CrossEntropy):
        ignored, listed = changes["ignore_index"], () if changes["given"] else valid.op.targets
        is_kept = (ignored is None or row % 3 != 1 for row in range(len(listed)))
        changes["targets"] = tuple(
            x if k else ignored for x, k in zip(listed, is_kept, strict=True)
        )
    if isinstance(valid.op, Attention):  # a causal call's shapes were chosen for its diagonal
        changes["causal"] |= valid.op.causal
        changes["causal"] &= is_unusual or not changes["given"]
    if isinstance(valid.op, Pool) and not is_unusual:
        changes["padding"] = min(changes["padding"], valid.op.size // 2)
    op = replace(valid.op, **changes)
    if isinstance(op, Convolves):
        required = _in_groups(op, changes["groups"], *required)
    operands: list[Shape | float] = [*required, *_optional_shapes(op, required, turn)]
    if with_literals:
        count = len(op.given) or 1
        operands[-count:] = _LITERALS[turn // 2 % len(_LITERALS)][-count:]
    return Call(op, tuple(operands))


def _in_groups(op: Op, groups: int, x: Shape, weight: Shape) -> list[Shape]:
    """The channels and the filters, each rounded up to whole groups."""
    is_transposed = isinstance(op, ConvTranspose2d)
    channels, filters = (-(-count // groups) for count in (x[1], weight[is_transposed]))
    first = (channels * groups, filters) if is_transposed else (filters * groups, channels)
    return [(x[0], channels * groups, *x[2:]), (*first, *weight[2:])]


def _optional_shapes(op: Op, required: Sequence[Shape], turn: int) -> Iterator[Shape]:
    extents: dict[str, int] = {}
    for operand, shape in zip(op.operands, required, strict=True):
        own = shape[len(shape) - len(operand.axes) :] if operand.is_batched else shape
        extents |= zip(operand.axes, own, strict=False)
    if isinstance(op, ConvTranspose2d):
        extents["filters"] *= op.groups
    batch = required[0][: len(required[0]) - len(op.operands[0].axes)]
    for operand in op.present[len(required) :]:
        shape = tuple(extents[axis] for axis in operand.axes)
        if not operand.is_batched:
            yield shape
        elif isinstance(op, Elementwise):
            yield (batch, batch[-1:], ())[turn % 3]
        else:  # a mask for each head, one for all, or one for every query as padding is
            padding = (*batch[:1], *[1] * len(batch), shape[-1]) if batch else (1, shape[-1])
            is_small = prod(batch + shape) < 2**20
            yield (shape, batch + shape if is_small else shape, padding)[turn // 2 % 3]
