"""Forward mode's rules (clause `tangent.rules`). They follow from traits, so no op declares one."""

from collections.abc import Iterator, Sequence
from functools import reduce

from gradlaw.spec import ops
from gradlaw.spec.declaration import Primitive, Saved
from gradlaw.spec.formats import float32
from gradlaw.spec.program import Rules, rule_for
from gradlaw.spec.traits import Elementwise, Linear, Moves
from gradlaw.spec.values import Value

Tangents = Sequence[Value | None]
"""One for each operand, or None where it has none."""


def tangent_of(op: Primitive, tangents: Tangents, saved: Saved) -> Value:
    """That of the result, if some operand has one."""
    return rule_for(op, _RULES)(op, tangents, saved)


def _given(tangents: Tangents) -> Iterator[tuple[int, Value]]:
    return ((position, t) for position, t in enumerate(tangents) if t is not None)


def _in_place_of_operands(op: Primitive, tangents: Tangents, saved: Saved) -> list[Value]:
    """A mask or an index stays, and a number with no tangent becomes +0.0."""
    _, some = next(_given(tangents))
    return [
        x if at in op.constants else ops.stretch(some.constant(0), x.shape) if t is None else t
        for at, (x, t) in enumerate(zip(saved.operands, tangents, strict=True))
    ]


def _by_the_op_itself(op: Primitive, tangents: Tangents, saved: Saved) -> Value:
    return op(*_in_place_of_operands(op, tangents, saved))


def _by_the_backward_rule(op: Primitive, tangents: Tangents, saved: Saved) -> Value:
    """Each operand's Jacobian is diagonal, and so is its own transpose."""
    return reduce(ops.add, (op.backward(t, saved, at) for at, t in _given(tangents)))


def _of_the_winner(op: ops.Maximum | ops.Minimum, tangents: Tangents, saved: Saved) -> Value:
    a, b = (-x if op.is_least else x for x in saved.operands)
    of_a, of_b = _in_place_of_operands(op, tangents, saved)
    return ops.select(a, b, of_b, of_a)


def _of_a_rows_winner(op: ops.MaxAlong | ops.MinAlong, tangents: Tangents, saved: Saved) -> Value:
    (_, t), axis = next(_given(tangents)), op.axis
    place = (ops.argmin_along if op.is_least else ops.argmax_along)(saved.operand, axis=axis)
    return ops.squeeze(ops.take_along(t, ops.unsqueeze(place, axis=axis), axis=axis), axis=axis)


def _by_the_product_rule(op: Primitive, tangents: Tangents, saved: Saved) -> Value:
    a, b = saved.operands
    return reduce(ops.add, (op(a, t) if at else op(t, b) for at, t in _given(tangents)))


def _of_a_matrix_unit(op: Primitive, tangents: Tangents, saved: Saved) -> Value:
    def share(position: int, t: Value) -> Value:
        if position == 2:
            return t
        t, other = (ops.cast(x, dtype=float32) for x in (t, saved.operands[1 - position]))
        return other @ t if position else t @ other

    return reduce(ops.add, (share(at, t) for at, t in _given(tangents)))


_RULES: Rules[Value] = {
    **dict.fromkeys((Moves, ops.Cast, ops.Select), _by_the_op_itself),
    ops.Maximum: _of_the_winner,
    ops.Minimum: _of_the_winner,
    ops.MaxAlong: _of_a_rows_winner,
    ops.MinAlong: _of_a_rows_winner,
    Elementwise: _by_the_backward_rule,
    Linear: _by_the_op_itself,
    ops.Matmul: _by_the_product_rule,
    ops.Mma: _of_a_matrix_unit,
}
