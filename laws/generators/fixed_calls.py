"""Calls that do not depend on a seed: one standard call of each op, and calls of any length."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from gradlaw.engine.tracer import record
from gradlaw.laws.generators.calls import (
    Call,
    call,
    draw_call_on,
    fitted,
    signatures_of,
    usual_operands,
)
from gradlaw.laws.generators.domains import Domain, Draft, domains_of
from gradlaw.laws.generators.palettes import EDGE_COUNT
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.declaration import Op
from gradlaw.spec.families import MOVES, with_domain
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.traits import AlongAxis, Contracts, Convolves, Elementwise, Indexed, OnImages

# Long enough for a vector loop and its remainder, and to hold every pair of edge values.
_ROW = (EDGE_COUNT**2,)
_BATCH = "..."
_MOST_OF_ONE_AXIS = 4


def _shapes(op: type[Op], extents: Mapping[str, int]) -> list[Shape]:
    """The operands' shapes, from an extent for each name. Only the first gets a batch."""
    shapes = [tuple(extents[axis] for axis in operand.axes) for operand in usual_operands(op)]
    batch = (extents[_BATCH],) if _BATCH in extents else ()
    return [shapes[0] + batch if op.operands[0].trails else batch + shapes[0], *shapes[1:]]


def _axis_names(op: type[Op]) -> list[str]:
    return list(dict.fromkeys(axis for operand in op.operands for axis in operand.axes))


def standard_calls(name: str, formats: Sequence[Format]) -> list[Call]:
    """The op's example: one call, or one for each of `formats` if it has a format to go to."""
    op = OPS[name]
    shapes: Sequence[Shape] = op.example.shapes or [_ROW] * len(usual_operands(op))
    if not (op.example.shapes or issubclass(op, Elementwise)):
        names, batch = _axis_names(op), (3,) * op.operands[0].is_batched
        shapes = _shapes(op, dict.fromkeys(names, 5)) if names else [(7,)] * len(op.operands)
        shapes = [(*batch, *shapes[0]), *shapes[1:]]
    calls = []
    for dtype in formats if name in with_domain(Format) else [float32]:
        given = op.defaults() | op.example.parameters
        found = draw_call_on(name, FixedSource(), shapes[0], [dtype], **given)
        assert found, f"the example of {name} is refused"
        is_whole = found.op.takes_count(len(shapes))
        calls.append(Call(found.op, tuple(shapes)) if is_whole else found)
    return calls


@cache
def composition_of(name: str) -> Program:
    """The primitives of the op's example."""
    example = standard_calls(name, [float32])[0]
    signatures = signatures_of(example.op, example.shapes, float32)
    return record(example.op, *(np.ones(shape, dtype.name) for dtype, shape in signatures))


def parts_of(name: str) -> set[str]:
    """Those among them that compute."""
    return composition_of(name).ops - set(MOVES)


def _stretched(draft: Draft, domains: Sequence[tuple[str, Domain]], n: int) -> Iterator[Draft]:
    if not domains:
        yield draft
        return
    (key, domain), *later = domains
    for value in domain.stretch(draft, n):
        yield from _stretched(replace(draft, chosen=draft.chosen | {key: value}), later, n)


def _calls_on(
    op: type[Op], shapes: list[Shape], n: int, most: int, formats: Sequence[Format]
) -> Iterator[Call]:
    """The valid ones that have a long axis, and no tensor of more than `most` elements."""
    for draft in _stretched(Draft(shapes[0], {}, formats), list(domains_of(op).items()), n):
        more = [replace_axis(draft.x, draft.chosen["axis"], 1)] if op.arity is None else []
        found = call(
            op.name, *fitted(op, shapes, draft.chosen.get("axis", 0)), *more, **draft.chosen
        )
        if (result := found.result) is not None:
            every = [*shapes, result]
            if max(map(prod, every)) <= most and any(n in shape for shape in every):
                yield found


def _along_one_axis(op: type[Op], n: int, formats: Sequence[Format]) -> list[Call]:
    """For an op that names one axis at most: it is long, or there are many short ones."""
    firsts: list[Shape] = [(n,), (n, 2), (2, n), (2,)]
    others = len(usual_operands(op)) - 1
    if issubclass(op, Elementwise) and not others:
        firsts = [(n,)]
    elif issubclass(op, Elementwise | AlongAxis) or op.operands[0].axes or not op.declared:
        firsts.remove((2, n))
    for candidates in (firsts, [(1, n)]):
        operands = [[x, *[x[-1:]] * others] for x in candidates]
        if issubclass(op, Indexed):  # and many indices into a short axis
            operands.append([(2,), *[(n,)] * others])
        found = [each for x in operands for each in _calls_on(op, x, n, 3 * n + 12, formats)]
        if found := list(dict.fromkeys(found)):
            break
    is_limited = len(found) > _MOST_OF_ONE_AXIS and op.name not in with_domain(Format)
    return [*found[: _MOST_OF_ONE_AXIS - 1], found[-1]] if is_limited else found


def _each_named_axis(op: type[Op], n: int, formats: Sequence[Format]) -> Iterator[Call]:
    """The other axes have 2 elements, but from the first on 1 while the call is too large."""
    names = _axis_names(op)
    # An axis that the operands share is summed over, which makes it the most telling.
    ranked = sorted(names, key=lambda name: -sum(name in x.axes for x in op.operands))
    for long in ranked + [_BATCH] * op.operands[0].is_open:
        for ones in range(len(names) + 1):
            extents = {name: 1 if at < ones else 2 for at, name in enumerate(names)} | {long: n}
            most = (4 if n <= 4097 else 2) * n + 12
            if found := next(_calls_on(op, _shapes(op, extents), n, most, formats), None):
                yield found
                break


@lru_cache(maxsize=64)
def _long_calls(name: str, n: int, formats: tuple[Format, ...]) -> tuple[Call, ...]:
    """Kept, because a long list of indices is slow to check."""
    calls = _each_named_axis if len(_axis_names(OPS[name])) > 1 else _along_one_axis
    return tuple(dict.fromkeys(calls(OPS[name], n, formats)))


def long_calls(name: str, length: int, formats: Sequence[Format]) -> list[Call]:
    """Calls in which each axis in turn has this length."""
    return list(_long_calls(name, length, tuple(formats)))


def bulky_calls(name: str, length: int) -> list[Call]:
    """Calls in which several axes are long at once, as blocked kernels need."""
    op = OPS[name]
    if not issubclass(op, OnImages | Contracts):
        return []
    example = standard_calls(name, [])[0]
    if not issubclass(op, OnImages | Convolves):
        return [Call(example.op, tuple(_shapes(op, dict.fromkeys(_axis_names(op), length))))]
    side, channels = length // 4 + 2, min(length, 17)
    if issubclass(op, Contracts):
        filters = (channels, channels, *example.shapes[1][2:])
        return [Call(example.op, ((2, channels, *[side] * len(filters[2:])), filters))]
    return [call(name, (2, 3, length + 1, length + 1), size=min(side, 9), stride=min(side, 9) - 1)]


def ladder(top: int) -> list[int]:
    """2^k - 1, 2^k and 2^k + 1, up to 2^top + 1, as libraries switch kernels by size.

    The other remainders in 8 follow at three of the powers.
    """
    tails = {5: range(2, 7), 8: range(10, 15), 12: range(50, 55)}
    steps = ((k, (-1, 0, 1, *tails.get(k, ()))) for k in range(3, top + 1))
    return [2**k + step for k, each in steps for step in each]


def near_misses(valid: Call) -> Iterator[Call]:
    """The call with one thing changed. Most of these are invalid; none holds a negative number."""
    op, operands = valid
    for name, value in op.parameters.items():
        changes: list[Any] = []
        if type(value) is int:
            changes = [0, value + 1, value + 5, 30]
        elif isinstance(value, tuple) and value and name != "given":
            changes = [value[1:], (*value, value[0]), (*value[:-1], value[-1] + 7), (2, *value)]
            changes += [(value[-1], *value[1:]), (*value[:-1], 0)]
        for change in changes:
            yield Call(replace(op, **{name: change}), operands)
    for position, shape in enumerate(operands):
        if isinstance(shape, tuple) and shape:
            others = [shape[1:], (2, *shape), shape[-1:], (*shape[:-1], shape[-1] + 1)]
            others += [
                (*shape[:axis], n, *shape[axis + 1 :]) for axis in range(len(shape)) for n in (0, 1)
            ]
            for other in others:
                if other:
                    yield Call(op, (*operands[:position], other, *operands[position + 1 :]))
