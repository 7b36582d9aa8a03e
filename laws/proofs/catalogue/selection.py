"""What the elementwise selections choose, and where their gradients go, for all words."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gradlaw.engine.autodiff import vjp
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.laws.proofs.prover import Prover, Term, z3
from gradlaw.laws.proofs.symbols.floats import is_nan, value_of
from gradlaw.laws.proofs.symbols.integers import any_word, bits_of
from gradlaw.laws.proofs.symbols.paths import paths
from gradlaw.laws.proofs.symbols.tensors import elements_of, tensor_of
from gradlaw.reference import scalars
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.spec.ops import OPS

Meaning = Callable[..., list[Term]]
"""From a format, a cotangent and the operands, to the result and then each gradient."""


def _beats(f: Format, a: Term, b: Term, compare: str = "fpGT") -> Term:
    a, b = value_of(f, a), value_of(f, b)
    return z3.Or(getattr(z3, compare)(b, a), z3.And(z3.fpIsNaN(b), z3.Not(z3.fpIsNaN(a))))


def _chosen(second: Term, g: Term, a: Term, b: Term) -> list[Term]:
    return [z3.If(second, b, a), z3.If(second, 0, g), z3.If(second, g, 0)]


def _select(f: Format, g: Term, a: Term, b: Term, then: Term, otherwise: Term) -> list[Term]:
    y, to_otherwise, to_then = _chosen(_beats(f, a, b), g, otherwise, then)
    return [y, 0, 0, to_then, to_otherwise]


def _relu(f: Format, g: Term, x: Term) -> list[Term]:
    return _chosen(_beats(f, x & 0, x), g, x & 0, x)[::2]


def _abs(f: Format, g: Term, x: Term) -> list[Term]:
    def computed(source: Term, word: Term) -> Term:
        return z3.If(is_nan(f, source), f.nan, word)

    below = z3.If(value_of(f, x) < 0, computed(g, g ^ f.sign_bit), 0)
    return [computed(x, x & ~f.sign_bit), z3.If(_beats(f, x & 0, x), g, below)]


_MEANINGS: dict[str, tuple[Meaning, str]] = {
    "maximum": (
        lambda f, g, a, b: _chosen(_beats(f, a, b), g, a, b),
        "`maximum` gives a's word unless b > a, or b is NaN and a is not.",
    ),
    "minimum": (
        lambda f, g, a, b: _chosen(_beats(f, a, b, "fpLT"), g, a, b),
        "`minimum` gives a's word unless b < a, or b is NaN and a is not.",
    ),
    "select": (_select, "`select` gives the word of `then` just where b beats a."),
    "relu": (_relu, "`relu` gives x's word if it is positive or NaN, and else +0.0."),
    "abs": (_abs, "`abs` clears the sign."),
}


def _chooses_as_ieee_compares(name: str, prover: Prover) -> None:
    op = OPS[name]()
    for dtype in FORMATS.values():
        bits = [z3.BitVec(letter, dtype.bits) for letter in "gabcd"[: 1 + (op.arity or 0)]]
        expected = _MEANINGS[name][0](dtype, *bits)
        for path in paths(prover, by_bits=True):
            g, *operands = (tensor_of(REFERENCE, dtype, (), [any_word(path, x)]) for x in bits)
            y, pullback = vjp(op, *operands)
            got = [bits_of(elements_of(x)[0], dtype, path) for x in (y, *pullback(g))]
            path.prove(z3.And([a == b for a, b in zip(got, expected, strict=True)]), dtype)


TIES_TO_THE_RIGHT = Control(
    "ties to the right", scalars, "beats", lambda real, f, a, b: not real(f, b, a)
)


def _ignoring_nan(real: Any, f: Format, a: int, b: int) -> Any:
    return not f.is_nan(b) and real(f, a, b)


IGNORED_NAN = Control("a NaN that never wins", scalars, "beats", _ignoring_nan)

for _name, (_, _statement) in _MEANINGS.items():
    proof(
        f"{_name}.chooses",
        statement=f"{_statement} Its gradient is selected, word for word, as its clause says.",
        clauses=[f"op.{_name}", "selection.ties", "selection.nan", "selection.gradient"],
        bounds="all words of the operands and the cotangent; every format; rank 0",
        controls=[TIES_TO_THE_RIGHT, IGNORED_NAN],
    )(partial(_chooses_as_ieee_compares, _name))
