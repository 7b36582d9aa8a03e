"""The tricks by which `fast` gets the reference's words out of numpy, for all words."""

from functools import partial, reduce
from typing import Any

import numpy as np

from gradlaw.fast import arrays, folds, tuning
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.laws.proofs.prover import Prover, Term, z3
from gradlaw.laws.proofs.symbols.arrays import watched, watching
from gradlaw.laws.proofs.symbols.floats import operation, sort_of, value_of, word_of
from gradlaw.spec.formats import FORMATS, Format, bfloat16, float32, float64

_add, _sub = operation("add"), operation("sub")


def _rounds_once(prover: Prover, source: Format, target: Format) -> None:
    bits = z3.BitVec("word", source.bits)
    with watching():
        got: Any = arrays.finish(watched(source, bits, tuning.FEW + 1), target)
    prover.valid(got.bits == word_of(target, value_of(source, bits)), target, by_bits=True)


def _carrying(half: int, real: Any, x: Any) -> Any:
    return ((arrays.bits_of(x) + half) >> 16).astype(np.uint16).view(NUMPY_TYPES[bfloat16])


TRUNCATION = Control("truncation", arrays, "_round_to_bfloat16", partial(_carrying, 0))


@proof(
    "bfloat16.bit_trick",
    clauses=["number.rounding", "number.nan", "op.cast"],
    bounds="all words of float32",
    controls=[
        Control("ties away from zero", arrays, "_round_to_bfloat16", partial(_carrying, 0x8000)),
        TRUNCATION,
    ],
)
def a_carry_into_the_upper_half_rounds(prover: Prover) -> None:
    """`fast` rounds a long float32 array to bfloat16 by an integer addition and a shift. That
    gives the nearest word, a tie goes to the even one, and NaN stays NaN."""
    _rounds_once(prover, float32, bfloat16)


@proof(
    "cast.round_to_odd",
    clauses=["number.rounding", "op.cast"],
    bounds="all words of float64, to each format of 16 or 8 bits",
    controls=[
        Control(
            "two roundings to nearest",
            arrays,
            "_round_to_odd",
            lambda real, x: x.astype(np.float32),
        )
    ],
)
def rounding_to_odd_avoids_double_rounding(prover: Prover) -> None:
    """`fast` rounds float64 to odd in float32, and then to nearest. That is one rounding."""
    for target in FORMATS.values():
        if target.bits < float32.bits:
            _rounds_once(prover, float64, target)


_TERMS = 64


class _Term:
    """An element of an array of objects, which numpy's own loop then subtracts or adds."""

    def __init__(self, value: Term) -> None:
        self.value = value

    def _of(self, other: Any) -> Term:
        return other.value if isinstance(other, _Term) else z3.FPVal(other, self.value.sort())

    def __sub__(self, other: Any) -> "_Term":
        return _Term(_sub(self.value, self._of(other)))

    def __rsub__(self, other: Any) -> "_Term":
        return _Term(_sub(self._of(other), self.value))

    def __neg__(self) -> "_Term":
        return _Term(z3.fpNeg(self.value))


def _equals_the_add_fold(dtype: Format, prover: Prover) -> None:
    zero, claim = z3.FPVal(0, sort_of(dtype)), partial(prover.valid, by_bits=True)
    terms = z3.FPs([f"x{position}" for position in range(_TERMS)], sort_of(dtype))

    def shipped(count: int) -> Term:
        return folds.subtract_fold(np.array([[_Term(x) for x in terms[:count]]]), 1)[0].value

    claim(shipped(1) == _add(zero, terms[0]), "one term")
    for count in range(1, _TERMS + 1):
        written = _sub(zero, reduce(_sub, terms[:count], zero))
        prover.holds(shipped(count).eq(written), f"{count} terms give another expression")

    def mirrored(total: Term) -> Term:
        return z3.If(z3.fpIsZero(total), zero, z3.fpNeg(total))

    # By induction on the length: the add fold's total is not -0.0, and this fold holds its mirror.
    total, x = z3.FPs("total x", sort_of(dtype))
    reached, following = total != z3.fpNeg(zero), _add(total, x)
    claim(z3.Implies(reached, following != z3.fpNeg(zero)), "a total of -0.0")
    claim(_sub(zero, x) == mirrored(_add(zero, x)), "a step from zero")
    stepped = _sub(z3.fpNeg(total), x) == mirrored(following)
    claim(z3.Or(z3.fpIsZero(total), stepped), "a step from any other total")
    claim(z3.Implies(reached, _sub(zero, mirrored(total)) == total), "the last subtraction")
    claim(z3.Implies(reached, _add(zero, total) == total), "a new start from the total")


for _dtype in (float32, float64):
    proof(
        f"{_dtype}.subtract_fold",
        statement=(
            "`fast` sums by 0 - (0 - x0 - x1 - ...), which has the words of the fold from +0.0. No"
            " total is -0.0, so a fold can start again from its total."
        ),
        clauses=["sum.order"],
        bounds=(
            f"all words of {_dtype}, and any length by induction; the shipped function is seen to"
            f" be that expression for 1 to {_TERMS} terms"
        ),
        controls=[
            Control(
                "a negation for the last subtraction",
                folds,
                "subtract_fold",
                lambda real, x, axis: -np.subtract.reduce(x, axis=axis, initial=0),
            ),
            Control(
                "a reversed order",
                folds,
                "subtract_fold",
                lambda real, x, axis: real(np.flip(x, axis), axis),
            ),
        ],
    )(partial(_equals_the_add_fold, _dtype))
