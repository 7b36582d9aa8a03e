"""Adjoint pairs and the rules of linear ops, as identities of polynomials."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from gradlaw.engine.autodiff import vjp
from gradlaw.laws.catalogue.adjoints import PAIRS, Partner
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.fixed_calls import composition_of
from gradlaw.laws.proofs.calls import ENUMERATED, RANK, bounds_of, calls, filled
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.laws.proofs.symbols.expressions import names
from gradlaw.laws.proofs.symbols.polynomials import inner, partial_derivatives, unknown
from gradlaw.laws.proofs.symbols.tensors import elements_of
from gradlaw.reference.loops import Loops
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op, Primitive
from gradlaw.spec.families import having
from gradlaw.spec.ops import OPS
from gradlaw.spec.ops.matrices import transposed
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import Bilinear, Linear


def _has_a_partner(call: Call) -> bool:
    """A bias is not linear, and `conv_transpose2d` gives no image without a height or a width."""
    return call.op.name != "conv2d" or not (call.op.given or 0 in call.shapes[0][2:])


def _are_adjoint(name: str, partner: Partner, prover: Prover) -> None:
    for call in filter(_has_a_partner, calls(name)):
        x, *others = filled(call, list(map(unknown, "xw", call.shapes)))
        forward = call.op(x, *others)
        y = unknown("y", forward.shape)
        pulled = partner(y, x.shape, *others, **call.op.parameters)
        prover.same(inner(x, pulled), inner(forward, y), call)


def _rotated(real: Any, *operands: Any, **parameters: Any) -> Any:
    result = real(*operands, **parameters)
    return replace(result, elements=result.elements[1:] + result.elements[:1])


def _off_by_one(kernel: str) -> Control:
    return Control(f"a `{kernel}` that is off by one", Loops, kernel, _rotated)


for _name, _pair in PAIRS.items():
    proof(
        f"{_pair.backward}.adjoint_identity",
        statement=_pair.statement(_name),
        clauses=["grad.adjoints", f"op.{_name}", f"op.{_pair.backward}"],
        bounds=bounds_of(_name).replace(", with a bias and without", "; no bias, no side of 0"),
        controls=[_off_by_one("fold" if _name == "conv2d" else _name)],
    )(partial(_are_adjoint, _name, _pair.adjoint))


@proof(
    "matmul.adjoint_identity",
    clauses=["grad.adjoints", "op.matmul"],
    bounds=f"{bounds_of('matmul')}, with equal leading axes",
    controls=[_off_by_one("permute")],
)
def a_matrix_moves_across_as_its_transpose(prover: Prover) -> None:
    """<ab, y> = <b, a'y> = <a, yb'>, where ' is the transpose."""
    for call in calls("matmul"):
        if call.shapes[0][:-2] == call.shapes[1][:-2]:
            a, b = map(unknown, "ab", call.shapes)
            product = a @ b
            y = unknown("y", product.shape)
            moved = [inner(b, transposed(a) @ y), inner(a, y @ transposed(b))]
            prover.same(moved, [inner(product, y)] * 2, call)


# Each linear or bilinear op whose calls can be listed. A quotient is linear in its dividend.
_LINEAR = [op for op in (*having(Linear), *having(Bilinear), "div", "cast") if op in ENUMERATED]
_OF_HIGHER_DEGREE = ["prod_along", "variance_along"]
# There are 25,000 pairs of rank 4 that broadcast. `broadcast_to`, which aligns them, has rank 4.
_RANKS = dict.fromkeys(["add", "sub", "mul", "div"], 3)
_PROVISOS = {"div": "; by the dividend only"} | dict.fromkeys(
    ("mean", "mean_along", "variance_along"), "; no mean of nothing"
)


def _divides_by_zero(call: Call) -> bool:
    shape: Shape = call.shapes[0]
    if call.op.name in ("mean_along", "variance_along"):
        return not shape[call.op.parameters["axis"]]
    return call.op.name == "mean" and 0 in shape


def _rule_is_the_transpose(name: str, prover: Prover) -> None:
    for call in calls(name, _RANKS.get(name, RANK)):
        if _divides_by_zero(call):
            continue
        operands = list(map(unknown, "abc", call.shapes))
        fixed = [operands.pop()] if name == "div" else []
        y, pullback = vjp(lambda *varied: call.op(*filled(call, [*varied, *fixed])), *operands)  # noqa: B023
        g = unknown("g", y.shape, y.dtype)
        # Where y = Ax, the derivative of <y, g> by x is the transpose of A, applied to g.
        derivatives = partial_derivatives(inner(y, g))
        expected = [
            (x.shape, tuple(derivatives[each] for each in names(letter, prod(x.shape))))
            for letter, x in zip("abc", operands, strict=False)
        ]
        prover.same([(d.shape, elements_of(d)) for d in pullback(g)], expected, call)


def _negated(real: Any, *arguments: Any) -> Any:
    return -real(*arguments)


def _misplaced(real: Any, *arguments: Any) -> Any:
    gradient = real(*arguments)
    flat = ops.reshape(gradient, shape=[prod(gradient.shape)])
    return ops.reshape(ops.gather(flat, 0, range(flat.shape[0])[::-1]), shape=gradient.shape)


def _innermost(name: str) -> type[Op]:
    """The primitive whose rule the control spoils: the op, or the last in its composition."""
    return OPS[name if issubclass(OPS[name], Primitive) else composition_of(name).steps[-1].op]


for _name in (*_LINEAR, *_OF_HIGHER_DEGREE):
    # The gradient of a sum of everything is the same everywhere, so its order cannot be wrong.
    _fault = ("wrong sign", _negated) if _name in ("sum", "mean") else ("wrong order", _misplaced)
    _map = "forward map" if _name in _LINEAR else "Jacobian"
    proof(
        f"{_name}.transpose",
        statement=f"The gradient of `{_name}` is the transpose of its {_map}.",
        clauses=["grad.rules", "grad.adjoints", f"op.{_name}"],
        bounds=bounds_of(_name, _RANKS.get(_name, RANK)) + _PROVISOS.get(_name, ""),
        controls=[
            Control(f"a rule with the {_fault[0]}", _innermost(_name), "backward", _fault[1])
        ],
    )(partial(_rule_is_the_transpose, _name))
