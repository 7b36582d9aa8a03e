"""`fast` computes a 16-bit op in float32 and rounds again. The second rounding does no harm."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gradlaw.fast import kernels
from gradlaw.fast.arrays import NUMPY_TYPES, Array, bits_of, every_word, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover, Term, z3
from gradlaw.laws.proofs.symbols.arrays import watched, watching
from gradlaw.laws.proofs.symbols.floats import operation, rounded, sort_of, value_of, word_of
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.formats import Format, bfloat16, float16, float32
from gradlaw.spec.ops import OPS
from gradlaw.spec.rounding import float_of

_FORMATS = (bfloat16, float16)


def _op(name: str, **parameters: Any) -> Any:
    return OPS[name](**parameters)


def _shipped(name: str, dtype: Format, a: Term, b: Term) -> Term:
    operands = (watched(dtype, bits, size=1) for bits in (a, b))
    with watching():
        result: Any = kernels._by_way_of_float32(kernels._UFUNCS[name], dtype, *operands)
    return result.bits


def _toward_zero(real: Any, x: Any, dtype: Format) -> Any:
    dropped = float32.precision - dtype.precision
    return real((bits_of(x) >> dropped << dropped).view(np.float32), dtype)


_TRUNCATION = Control("a second rounding toward zero", kernels, "finish", _toward_zero)


@proof(
    "half.two_roundings",
    clauses=["number.rounding"],
    bounds=(
        "all pairs of words of bfloat16 and of float16; `add`, `sub`, `mul` and `div`; short"
        " arrays, and long ones by `bfloat16.bit_trick` and `half.every_word`"
    ),
    controls=[_TRUNCATION],
)
def the_result_depends_on_the_exact_one_alone(prover: Prover) -> None:
    """`fast` rounds a 16-bit op's exact result to float32, then to the format, and does nothing
    else. So it has IEEE 754's special cases and symmetries, on which the other lemmas rest."""
    a, b = z3.BitVecs("a b", 16)
    for dtype in _FORMATS:
        for name in ("add", "sub", "mul", "div"):
            wide = operation(name)(*(rounded(value_of(dtype, x), float32) for x in (a, b)))
            claim = _shipped(name, dtype, a, b) == word_of(dtype, wide)
            # It holds whatever the float32 op gives, which spares z3 a multiplier.
            anything = z3.FP("wide", sort_of(float32))
            prover.valid(z3.substitute(claim, (wide, anything)), (name, dtype), by_bits=True)


def _adds_correctly(dtype: Format, prover: Prover) -> None:
    a, b = z3.BitVecs("a b", 16)
    once = word_of(dtype, operation("add")(value_of(dtype, a), value_of(dtype, b)))
    ordered = z3.And(a >= 0, z3.ULE(b & dtype.magnitude_mask, a))
    prover.valid(z3.Implies(ordered, _shipped("add", dtype, a, b) == once), "add", by_bits=True)


def _operands(name: str, dtype: Format) -> Iterator[tuple[Array, Array]]:
    """Positive words that give every exact result: one is any, and the other at an extreme.

    Scaling two normal operands by powers of two, so that one reaches the lowest or the highest
    exponent, keeps their product or their quotient.
    """
    finite, binade = np.arange(1, dtype.overflow, dtype=np.uint16), 1 << dtype.fraction_bits
    for word in (*finite[: 2 * binade - 1], *finite[-binade:]):
        extreme = np.full_like(finite, word)
        yield extreme, finite
        if name == "div" and word < binade:  # a subnormal divisor cannot be scaled
            yield finite, extreme


def _basins(dtype: Format, values: Array) -> tuple[Array, Array]:
    """For each word, the least and the greatest positive float64 that is nearest to it."""
    finite = values[: dtype.overflow]
    following = np.append(finite[1:], 2 * finite[-1] - finite[-2])
    ends = np.concatenate([[0], (finite + following) / 2, [np.inf]])
    low, high = np.full((2, len(values)), np.nan)
    low[: len(ends) - 1], high[: len(ends) - 1] = ends[:-1], ends[1:]
    low[1::2], high[1::2] = np.nextafter(low[1::2], np.inf), np.nextafter(high[1::2], 0)
    return low, high


def _rounds_each_result_correctly(name: str, dtype: Format, prover: Prover) -> None:
    values = np.array([float_of(dtype, word) for word in range(1 << dtype.bits)])
    low, high = _basins(dtype, values)
    for a, b in _operands(name, dtype):
        got = bits_of(FAST.run(_op(name), [x.view(NUMPY_TYPES[dtype]) for x in (a, b)]))
        # A product is exact in float64. A quotient is a midpoint, or at least 2^-24 off one.
        exact = (
            values.take(a) * values.take(b) if name == "mul" else values.take(a) / values.take(b)
        )
        right = (low.take(got) <= exact) & (exact <= high.take(got))
        at = right.argmin()
        prover.holds(right[at], f"{name}({a[at]:#x}, {b[at]:#x}) is {got[at]:#x}", len(right))


for _dtype in _FORMATS:
    proof(
        f"{_dtype}.add",
        statement=f"A sum by way of float32 is the correctly rounded {_dtype} sum.",
        clauses=["number.rounding", "op.add", "op.sub"],
        bounds="all words with a ≥ |b|; `half.two_roundings` extends that to all, and to `sub`",
        controls=[_TRUNCATION],
    )(partial(_adds_correctly, _dtype))
    for _name, _result in (("mul", "product"), ("div", "quotient")):
        proof(
            f"{_dtype}.{_name}",
            statement=f"A {_result} by way of float32 is the nearest {_dtype} word.",
            clauses=["number.rounding", f"op.{_name}"],
            bounds=(
                f"positive finite words that give every possible exact {_result};"
                " `half.two_roundings` extends that to all"
            ),
            strength=Strength.ENUMERATED,
            controls=[_TRUNCATION],
        )(partial(_rounds_each_result_correctly, _name, _dtype))


@proof(
    "half.every_word",
    clauses=["number.rounding", "number.formats", "op.sqrt", "op.neg", "op.abs", "op.cast"],
    bounds="all words of bfloat16 and of float16; `sqrt`, `neg`, `abs`, and `cast` to float32",
    strength=Strength.ENUMERATED,
    controls=[_TRUNCATION],
)
def one_operand_gives_the_reference(prover: Prover) -> None:
    """By way of float32, `fast` gives the reference's word for an op of one operand."""
    for dtype in _FORMATS:
        x = every_word(dtype)
        for op in (*map(_op, ("sqrt", "neg", "abs")), _op("cast", dtype=float32)):
            expected = REFERENCE.run(op, [REFERENCE.load(to_words(x))]).elements
            right = bits_of(FAST.run(op, [x])) == expected
            prover.holds(right.all(), f"{op.name}({right.argmin():#x}) in {dtype}", len(right))
