"""<Ax, y> = <x, A'y>, in exact arithmetic, for every adjoint pair."""

from collections.abc import Callable
from fractions import Fraction
from operator import mul
from typing import Any

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.trial import Pin, Setting, Trial
from gradlaw.spec import ops
from gradlaw.spec.declaration import OPS
from gradlaw.spec.families import MEANS, having
from gradlaw.spec.formats import float16, float32, float64
from gradlaw.spec.traits import Bilinear, Linear

Partner = Callable[..., Any]
"""From y, x's shape and the parameters of A, to A'y."""

PAIRS: dict[tuple[str, str], Partner] = {
    ("broadcast_along", "sum_along"): lambda y, x, axis, extent: ops.sum_along(y, axis=axis),
    ("broadcast_to", "sum_to_size"): lambda y, x, shape: ops.sum_to_size(y, shape=x),
    ("reduce_to", "broadcast_to"): lambda y, x, shape: ops.broadcast_to(y, shape=x),
    ("narrow", "pad"): lambda y, x, axis, start, length: ops.pad(y, axis, start, x[axis]),
    ("unfold", "fold"): lambda y, x, **window: ops.fold(y, extent=x[window["axis"]], **window),
    ("gather", "scatter"): lambda y, x, axis, indices: ops.scatter(y, axis, indices, x[axis]),
    ("permute", "permute"): lambda y, x, axes: ops.permute(
        y, sorted(range(len(x)), key=axes.__getitem__)
    ),
    ("flip", "flip"): lambda y, x, axis: ops.flip(y, axis),
    ("reshape", "reshape"): lambda y, x, shape: ops.reshape(y, shape=x),
}
# The formats in which every sum of these small cases is exact.
_EXACT = (float64, float32, float16)


def _once(setting: Setting) -> list[Pin]:
    """The standard call has equal extents, between which a wrong axis can hide."""
    return [Pin(palettes.integers, call) for call in standard_calls(setting.op, setting.formats)]


def _inner_products_agree(trial: Trial, x: Term, image: Term, y: Term, pulled: Term) -> None:
    def inner(a: Term, b: Term) -> Fraction:
        return sum(map(mul, trial.exact(a), trial.exact(b)), Fraction(0))

    left, right = inner(image, y), inner(x, pulled)
    trial.holds(left == right, f"<Ax, y> is {left}, but <x, A'y> is {right}.")


def _state_pair(forward: str, backward: str, adjoint: Partner) -> None:
    def pair(trial: Trial) -> None:
        (x,), image = trial.applied(palettes.integers)
        parameters = trial.steps[-1].params
        y = trial.cotangent(image, palettes.integers)
        _inner_products_agree(trial, x, image, y, adjoint(y, x.shape, **parameters))

    pair.__doc__ = f"<Ax, y> = <x, A'y>, where A is `{forward}` and A' is `{backward}`."
    state = law(
        f"{forward}.adjoint",
        ops=[forward],
        uses=[backward],
        clauses=["grad.adjoints", *dict.fromkeys([f"op.{forward}", f"op.{backward}"])],
        formats=_EXACT,
        pins=_once,
    )
    state(pair)


for (_forward, _backward), _adjoint in PAIRS.items():
    _state_pair(_forward, _backward, _adjoint)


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
    _inner_products_agree(trial, x, matrix @ x, y, ops.permute(matrix, axes=(1, 0)) @ y)


@law(
    "gradient.transposes",
    ops=[
        *(op for op in having(Linear) if OPS[op].arity == 1 and op not in MEANS),
        *having(Bilinear),
    ],
    uses=["grad"],
    clauses=["grad.adjoints"],
    formats=[float32],
    pins=_once,
    effort=0.5,
)
def a_linear_rule_is_the_transpose(trial: Trial) -> None:
    """Where an op is linear in an operand x, <op(x), y> = <x, the gradient for cotangent y>."""
    operands, image = trial.applied(palettes.integers)
    x, y = trial.draw.choice(operands), trial.cotangent(image, palettes.integers)
    _inner_products_agree(trial, x, image, y, trial.grad(image, y, x))
