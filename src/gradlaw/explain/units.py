"""One block of a matrix unit, line by line: what is aligned, and what is cut off."""

from collections.abc import Iterator
from fractions import Fraction

from gradlaw.explain import reals
from gradlaw.explain.scalars import Aligned, in_decimal
from gradlaw.reference.units import as_read
from gradlaw.spec.formats import float32


def _digits(x: Fraction) -> str:
    return reals.digits_of(reals.of_fraction(x), float32)


def alignment(scalar: Aligned) -> Iterator[str]:
    """The sentences before the block's result."""
    block, unit, (*factors, c) = scalar.block, scalar.unit, scalar.operands
    if block.total is None:
        return
    cut = f"each term is cut toward zero, to a multiple of 2^{block.exponent - unit.kept}"
    yield f"the largest exponent is {block.exponent} and the unit keeps {unit.kept} bits, so {cut}"
    read = [in_decimal(x.dtype, as_read(x.dtype, x.word)) for x in factors]
    if any(as_read(x.dtype, x.word) != x.word for x in factors):
        yield "each factor is read as TF32, without its low 13 bits"
    names = [f"{a} * {b}" for a, b in zip(read[::2], read[1::2], strict=True)] + ["c"]
    width = max(map(len, names))
    for name, term, kept in zip(names, block.terms, block.aligned, strict=False):
        loss = f" -> {_digits(kept)}, which loses {_digits(abs(term - kept))}"
        yield f"  {name:<{width}} = {_digits(term)}{loss * (kept != term)}"
    total = sum(block.aligned, Fraction())
    loss = f", and are cut to {unit.fraction_bits} fraction bits: {_digits(block.total)}"
    yield f"they add up to {_digits(total)}{loss * (total != block.total)}"
    if unit.adds_c_last:
        yield f"c ({c}) is added last, to nearest"
