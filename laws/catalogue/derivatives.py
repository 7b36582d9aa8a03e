"""The rules against the forward-only oracle, and how the tape accumulates.

`reference` and `fast` share the rules, so their agreement says nothing about them. These laws do.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import cast

from gradlaw.engine.autodiff import vjp
from gradlaw.engine.tensor import Tensor, data_of
from gradlaw.laws.catalogue.designed import smooth
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.fixed_calls import long_calls
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.oracles import AGREEMENT, derivative_gap, precise
from gradlaw.laws.search.law import Statement, law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Excused, Trial
from gradlaw.spec import ops
from gradlaw.spec.families import DIFFERENTIABLE, FUNCTIONS, FUSED
from gradlaw.spec.formats import float64
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

_CURVED = tuple(op for op in DIFFERENTIABLE if op in ("mul", "div", *FUNCTIONS, *FUSED))


class _GenericPoint:
    """A call of the law's op in high precision, at a point with no ties and no kinks."""

    def __init__(self, trial: Trial) -> None:
        # Hashed, because Hypothesis shrinks toward equal elements, where there is no derivative.
        trial.values = self.source = FixedSource(trial.values.block(8))
        valid = trial.pin.call or trial.drawn_call()
        own = valid.op.parameters  # of which these could leave a row of one element with 0 / 0
        op = valid.op.build(own | {name: 0.25 for name in ("eps", "correction") if name in own})
        palette = smooth(trial.op)
        terms = [trial.operand(valid, at, palette) for at in range(len(valid.operands))]
        self.op, self.result_shape = op, trial.step(op, terms).shape
        trial.conforms()
        if isinstance(op, ops.CrossEntropy) and _counts_no_row(op, trial, terms):
            raise Excused  # the mean of nothing is 0 / 0, which has no derivative
        self.free = [terms.index(x) for x in trial.differentiable(terms)]
        self.operands = [precise(trial.inputs[x.name]) if isinstance(x, Term) else x for x in terms]
        self.point = [cast("Tensor", self.operands[at]) for at in self.free]

    def function(self, *point: Tensor) -> Tensor:
        moved = dict(zip(self.free, point, strict=True))
        return self.op(*(moved.get(at, x) for at, x in enumerate(self.operands)))

    def random(self, shape: Shape, like: Tensor) -> Tensor:
        return precise(palettes.draw_words(self.source, palettes.ordinary, like.dtype, shape, 0))

    def gap(self, function: Callable[..., Tensor], point: list[Tensor]) -> float:
        y = function(*point)
        direction = [self.random(x.shape, x) for x in point]
        return derivative_gap(function, point, direction, self.random(y.shape, y))

    def cotangent(self) -> Tensor:
        return self.random(self.result_shape, self.function(*self.point))


def _counts_no_row(op: ops.CrossEntropy, trial: Trial, terms: Sequence[Term | float]) -> bool:
    labels = (trial.inputs[x.name].integers() for x in terms[1:] if isinstance(x, Term))
    return set(op.targets).union(*labels) <= {op.ignore_index}


def _short_calls(setting: Setting) -> list[Pin]:
    return [Pin(palettes.ordinary, call) for call in long_calls(setting.op, 3, [float64])[:2]]


def _oracle_law(
    name: str, subjects: tuple[str, ...], clause: str
) -> Callable[[Statement], Statement]:
    return law(
        name,
        ops=subjects,
        clauses=[clause, clause.replace("grad", "tangent")],
        formats=[float64],
        pins=_short_calls,
        effort=0.4,
        of_the_spec=True,
        varies=True,
    )


@_oracle_law("derivative.first", DIFFERENTIABLE, "grad.rules")
def a_rule_is_the_derivative(trial: Trial) -> None:
    """In 640-bit arithmetic, the rules of both modes agree with a difference quotient of the op."""
    at = _GenericPoint(trial)
    gap = at.gap(at.function, at.point)
    trial.holds(gap < AGREEMENT, f"The rule and the quotient differ by {gap:.3g}.")


@_oracle_law("derivative.second", DIFFERENTIABLE, "grad.higher")
def a_rule_of_a_rule_is_the_second_derivative(trial: Trial) -> None:
    """A gradient's derivative, in both modes, agrees with a difference quotient of it."""
    at = _GenericPoint(trial)
    for position in range(len(at.point)):

        def gradient(cotangent: Tensor, *operands: Tensor, position: int = position) -> Tensor:
            return vjp(at.function, *operands)[1](cotangent)[position]

        gap = at.gap(gradient, [at.cotangent(), *at.point])
        trial.holds(gap < AGREEMENT, f"The rules and the quotient differ by {gap:.3g}.")


@_oracle_law("derivative.symmetric", _CURVED, "grad.higher")
def second_derivatives_are_symmetric(trial: Trial) -> None:
    """In 640-bit arithmetic, <Hu, v> = <Hv, u> for the Hessian H of <op(x), cotangent>."""
    at = _GenericPoint(trial)
    cotangent = at.cotangent()

    def form(u: list[Tensor], v: list[Tensor]) -> Tensor:
        def slope(*operands: Tensor) -> Tensor:
            return _inner(vjp(at.function, *operands)[1](cotangent), u)

        y, pullback = vjp(slope, *at.point)
        return _inner(pullback(y.constant(1)), v)

    u, v = ([at.random(x.shape, x) for x in at.point] for _ in range(2))
    (gap,) = data_of(form(u, v) - form(v, u)).elements
    trial.holds(abs(gap) < AGREEMENT, f"The two orders differ by {float(gap):.3g}.")


def _inner(left: tuple[Tensor, ...], right: list[Tensor]) -> Tensor:
    return reduce(ops.add, [ops.sum(a * b) for a, b in zip(left, right, strict=True)])


@law("grad.fan_out", ops=["mul"], uses=["grad", "add"], clauses=["grad.order"])
def contributions_add_in_reverse_order(trial: Trial) -> None:
    """A value used several times gets its contributions in reverse order, the first as it is."""
    x = trial.tensor()
    factors = [trial.tensor(x.shape, palettes.ordinary) for _ in range(trial.draw.integer(1, 4))]
    y: Term = reduce(ops.add, [x * factor for factor in factors])
    cotangent = trial.tensor(y.shape, letter="g")
    owed = reduce(ops.add, [cotangent * factor for factor in reversed(factors)])
    trial.same(trial.grad(y, cotangent, x), owed)


@law("grad.twice", ops=["add"], uses=["grad"], clauses=["grad.order", "op.grad"], effort=0.3)
def an_operand_used_twice(trial: Trial) -> None:
    """The gradient of x + x is the cotangent added to itself, each time that it is asked for."""
    x = trial.tensor()
    y, cotangent = x + x, trial.tensor(x.shape, letter="g")
    first, again = trial.grad(y, cotangent, x), trial.grad(y, cotangent, x)
    trial.same(first, cotangent + cotangent)
    trial.same(again, first)


@law("grad.unused", ops=["add"], uses=["grad"], clauses=["grad.order", "op.grad"], effort=0.2)
def no_dependence_gives_positive_zero(trial: Trial) -> None:
    """A value that the result does not depend on gets +0.0."""
    x, unused = trial.tensor(), trial.tensor()
    gradient = trial.grad(x + x, trial.tensor(x.shape, letter="g"), unused)
    trial.same(gradient, Words.pack(x.dtype, unused.shape, [0] * prod(unused.shape)))
