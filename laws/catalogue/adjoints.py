"""<Ax, y> = <x, A'y>, in exact arithmetic, for every adjoint pair."""

from collections.abc import Callable
from fractions import Fraction
from operator import mul
from typing import Any, NamedTuple

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.families import MEANS, PRODUCTS, having
from gradlaw.spec.formats import float16, float32, float64
from gradlaw.spec.shapes import Shape, window_span
from gradlaw.spec.traits import Bilinear, Linear
from gradlaw.spec.values import Value

Partner = Callable[..., Any]
"""From y, x's shape, and the other operands and the parameters of A, to A'y."""


def _onto_zeros(y: Value, x: Shape, indices: Value, axis: int) -> Value:
    return ops.add_at(ops.broadcast_to(y.constant(0), x), indices, y, axis)


def _spread(y: Value, x: Shape, weight: Value, **window: int) -> Value:
    """`output_padding` gives back the rows and columns that no whole step reaches."""
    spans = (window_span(size, window["dilation"]) for size in weight.shape[2:])
    rests = (n + 2 * window["padding"] - span for n, span in zip(x[2:], spans, strict=True))
    overhangs = [rest % window["stride"] for rest in rests]
    return ops.conv_transpose2d(y, weight, output_padding=overhangs, **window)


class Pair(NamedTuple):
    backward: str
    adjoint: Partner
    wording: str = ""
    """What A' is, if it is not simply `backward`."""
    uses: tuple[str, ...] = ()

    def statement(self, forward: str) -> str:
        adjoint = self.wording or f"`{self.backward}`"
        return f"<Ax, y> = <x, A'y>, where A is `{forward}` and A' is {adjoint}."


PAIRS: dict[str, Pair] = {
    "broadcast_along": Pair("sum_along", lambda y, x, axis, extent: ops.sum_along(y, axis=axis)),
    "broadcast_to": Pair("sum_to_size", lambda y, x, shape: ops.sum_to_size(y, shape=x)),
    "reduce_to": Pair("broadcast_to", lambda y, x, shape: ops.broadcast_to(y, shape=x)),
    "narrow": Pair("pad", lambda y, x, axis, start, length: ops.pad(y, axis, start, x[axis])),
    "unfold": Pair("fold", lambda y, x, **window: ops.fold(y, extent=x[window["axis"]], **window)),
    "gather": Pair("scatter", lambda y, x, axis, indices: ops.scatter(y, axis, indices, x[axis])),
    "take": Pair("add_at", _onto_zeros, "`add_at` onto zeros", ("broadcast_to",)),
    "permute": Pair(
        "permute",
        lambda y, x, axes: ops.permute(y, sorted(range(len(x)), key=axes.__getitem__)),
        "its inverse",
    ),
    "flip": Pair("flip", lambda y, x, axis: ops.flip(y, axis)),
    "reshape": Pair("reshape", lambda y, x, shape: ops.reshape(y, shape=x), "its inverse"),
    "cumsum": Pair(
        "cumsum",
        lambda y, x, axis: ops.flip(ops.cumsum(ops.flip(y, axis), axis), axis),
        "`cumsum` from the far end",
        ("flip",),
    ),
    "conv2d": Pair("conv_transpose2d", _spread, "`conv_transpose2d` with the same weight"),
}
# The formats in which every sum of these small cases is exact.
_EXACT = (float64, float32, float16)


def _once(setting: Setting) -> list[Pin]:
    """The standard call has equal extents, between which a wrong axis can hide."""
    return [Pin(palettes.integers, call) for call in standard_calls(setting.op, setting.formats)]


def _inner_products_agree(
    trial: Trial, parts: list[Term], image: Term, y: Term, pulled: list[Term]
) -> None:
    """x may be in several parts, each with its share of A'y."""

    def inner(a: Term, b: Term) -> Fraction:
        return sum(map(mul, trial.exact(a), trial.exact(b)), Fraction(0))

    left, right = inner(image, y), sum(map(inner, parts, pulled))
    trial.holds(left == right, f"<Ax, y> is {left}, but <x, A'y> is {right}.")


def _in_groups_too(setting: Setting) -> list[Pin]:
    """Of the variants of a call, only those with no bias are linear."""
    grouped = call("conv2d", (2, 4, 5, 4), (6, 2, 2, 3), stride=2, padding=1, groups=2)
    is_listed = grouped.op.extras <= setting.greeting.extras
    return [*_once(setting), *[Pin(palettes.integers, grouped)][:is_listed]]


def _state_pair(forward: str, pair: Pair) -> None:
    def claim(trial: Trial) -> None:
        (x, *others), image = trial.applied(palettes.integers)
        parameters = trial.steps[-1].params
        y = trial.cotangent(image, palettes.integers)
        _inner_products_agree(
            trial, [x], image, y, [pair.adjoint(y, x.shape, *others, **parameters)]
        )

    claim.__doc__ = pair.statement(forward)
    is_product = forward in PRODUCTS
    state = law(
        f"{forward}.adjoint",
        ops=[forward],
        uses=[pair.backward, *pair.uses],
        clauses=["grad.adjoints", *dict.fromkeys([f"op.{forward}", f"op.{pair.backward}"])],
        formats=_EXACT[:2] if is_product else _EXACT,  # a window's products can pass 2,048
        pins=_in_groups_too if is_product else _once,
    )
    state(claim)


for _forward, _pair in PAIRS.items():
    _state_pair(_forward, _pair)


@law(
    "matmul.adjoint",
    ops=["matmul"],
    uses=["permute"],
    clauses=["grad.adjoints", "op.matmul"],
    formats=_EXACT,
    pins=_once,
)
def the_transpose_is_the_adjoint(trial: Trial) -> None:
    """<Mx, y> = <x, M'y>, where M' is the transpose of M."""
    rows, inner, columns = (trial.draw.choice((1, 2, 3, 5, 0)) for _ in range(3))
    matrix, x, y = (
        trial.view(shape, palettes.integers)
        for shape in ((rows, inner), (inner, columns), (rows, columns))
    )
    _inner_products_agree(trial, [x], matrix @ x, y, [ops.permute(matrix, axes=(1, 0)) @ y])


@law(
    "gradient.transposes",
    ops=[
        *(op for op in having(Linear) if op not in MEANS),
        *having(Bilinear),
    ],
    uses=["grad"],
    clauses=["grad.adjoints"],
    formats=[float32],
    pins=_once,
    effort=0.5,
)
def a_linear_rule_is_the_transpose(trial: Trial) -> None:
    """Where an op is linear in x, <op(x), y> = <x, the gradient for cotangent y>. Of a product, x
    is one operand, and of any other op all its numbers together."""
    operands, image = trial.applied(palettes.integers)
    parts = trial.differentiable(operands)
    parts = [trial.draw.choice(parts)] if trial.op in having(Bilinear) else parts
    y = trial.cotangent(image, palettes.integers)
    _inner_products_agree(trial, parts, image, y, [trial.grad(image, y, x) for x in parts])
