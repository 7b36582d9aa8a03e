"""The reference's integer arithmetic, against z3's theory of floating point."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover, Term, z3
from gradlaw.laws.proofs.symbols.floats import operation, value_of, word_of
from gradlaw.laws.proofs.symbols.integers import any_word, bits_of
from gradlaw.laws.proofs.symbols.paths import paths
from gradlaw.reference import scalars
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec import rounding
from gradlaw.spec.formats import (
    Format,
    bfloat16,
    float8_e4m3fn,
    float8_e5m2,
    float32,
)


def _ties_away(real: Any, dtype: Format, negative: bool, significand: int, exponent: int) -> Any:
    """One more bit, far below the last, tips a tie upward."""
    if significand == 0:
        return real(dtype, negative, significand, exponent)
    return real(dtype, negative, significand << 12 | 1, exponent - 12)


_TIES_AWAY = Control("ties away from zero", rounding, "round_scaled", _ties_away)


@proof(
    "cast.to_bfloat16",
    clauses=["number.rounding", "number.formats", "op.cast"],
    bounds="all words of float32",
    controls=[_TIES_AWAY],
)
def the_rounding_function_is_z3s(prover: Prover) -> None:
    """The reference's one rounding function takes float32 to bfloat16 as z3 does."""
    bits = z3.BitVec("word", float32.bits)
    expected = word_of(bfloat16, value_of(float32, bits))
    for path in paths(prover, by_bits=True):
        got = rounding.convert(float32, bfloat16, any_word(path, bits))
        path.prove(bits_of(got, bfloat16, path) == expected, "another word")


# The rounding function takes its format as data, so formats too small to be of use exercise it too.
_TINY = [Format(f"e{e}m{m}", e, m) for e, m in ((2, 2), (2, 3), (3, 2))]
_SMALL = (*_TINY, float8_e5m2, float8_e4m3fn)
_IN_WORDS = "three formats of 5 or 6 bits"


def _for_each_word(dtype: Format, function: Callable[[Term], Term]) -> Term:
    """One long word that holds a result for each word, so that z3 evaluates them in one call."""
    words = (z3.BitVecVal(word, dtype.bits) for word in reversed(range(1 << dtype.bits)))
    return z3.Concat([function(z3.simplify(value_of(dtype, word))) for word in words])


def _evaluated(results: Term, dtype: Format) -> list[int]:
    packed, mask = z3.simplify(results).as_long(), (1 << dtype.bits) - 1
    return [packed >> at & mask for at in range(0, results.size(), dtype.bits)]


@proof(
    "cast.small_formats",
    clauses=["number.formats", "number.rounding", "op.cast"],
    bounds=f"all words of both 8-bit formats and of {_IN_WORDS}, to each of those and to float32",
    strength=Strength.ENUMERATED,
    controls=[_TIES_AWAY],
)
def small_words_convert_as_in_z3(prover: Prover) -> None:
    """A word stands for the number that z3 takes it for, and a cast gives z3's word."""
    for source, target in product(_SMALL, (*_SMALL, float32)):
        expected = _evaluated(_for_each_word(source, partial(word_of, target)), target)
        for word, converted in enumerate(expected):
            prover.same(rounding.convert(source, target, word), converted, (source, target, word))


def _agrees_in_each(formats: list[Format], name: str, prover: Prover) -> None:
    for dtype in formats:
        _agrees_in(dtype, name, prover)


def _agrees_in(dtype: Format, name: str, prover: Prover) -> None:
    unknown, is_binary = z3.BitVec("first", dtype.bits), name != "sqrt"
    exact = partial(operation(name), *[value_of(dtype, unknown)][:is_binary])
    results = _for_each_word(dtype, lambda last: word_of(dtype, exact(last)))
    for first in range(1 << dtype.bits if is_binary else 1):
        row = z3.substitute(results, (unknown, z3.BitVecVal(first, dtype.bits)))
        for last, expected in enumerate(_evaluated(row, dtype)):
            operands = (first, last) if is_binary else (last,)
            got = REFERENCE.arithmetic.apply(name, dtype, *operands)
            prover.same(got, expected, (name, dtype, operands))


def _truncating(real: Any, dtype: Format, negative: bool, significand: int, exponent: int) -> Any:
    dropped = max(significand.bit_length() - dtype.precision, 0)
    return real(dtype, negative, significand >> dropped, exponent + dropped)


for _name in ("add", "sub", "mul", "div", "sqrt"):
    _is_brief = _name == "sub"  # it is `add` of a negation
    proof(
        f"{_name}.small_formats",
        statement=f"The reference's `{_name}` gives z3's word.",
        clauses=["number.rounding", f"op.{_name}"],
        bounds=f"all operands in {'' if _is_brief else 'both 8-bit formats and in '}{_IN_WORDS}",
        strength=Strength.ENUMERATED,
        controls=[
            Control(
                "truncation", rounding if _name == "div" else scalars, "round_scaled", _truncating
            )
        ],
    )(partial(_agrees_in_each, _TINY if _is_brief else list(_SMALL), _name))
