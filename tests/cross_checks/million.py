"""Checks the scalar functions and `fma` against MPFR at length: `python -m cross_checks.million`.

A format of 16 bits or fewer has fewer inputs than a million, and gives them all.
"""

import sys

import numpy as np

from cross_checks import hard_inputs
from cross_checks.test_mpfr import TYPES, agree, every_word
from gradlaw.spec.families import FUNCTIONS, UNARY, curve_of
from gradlaw.spec.ops.elementwise import Curve

COUNT = 10**6
REFERENCE_STRIDE = 25


def operands(op, dtype):
    rng = np.random.default_rng(16)
    if op == "fma":
        return hard_inputs.fma_triples(rng, dtype, COUNT)
    if dtype.itemsize <= 2:
        return [every_word(dtype)]
    quarter, curve = COUNT // 4, curve_of(op)
    reach = np.log2(np.finfo(dtype).maxexp * 1.2) / (2 if "erf" in op else 1)
    small, bending = rng.uniform(-60, 0, quarter), rng.uniform(-4, reach, 2 * quarter)
    x = np.exp2(np.concatenate([small, bending]))
    if Curve.OF_POSITIVES not in curve:
        x[::2] *= np.where((x[::2] < 1) | (Curve.ABOVE_MINUS_ONE not in curve), -1, 1)
    any_words = np.frombuffer(rng.bytes(quarter * dtype.itemsize), dtype)
    return [np.concatenate([x.astype(dtype), any_words])]


if __name__ == "__main__":
    for op in sys.argv[1:] or [*(op for op in FUNCTIONS if op in UNARY), "fma"]:
        for dtype in TYPES:
            with np.errstate(all="ignore"):
                given = operands(op, dtype)
            stride = REFERENCE_STRIDE if len(given[0]) == COUNT else 1
            agree(op, *given, stride=stride)
            counts = len(given[0]), len(given[0][::stride])
            print("{} in {}: fast agrees on {:,}, reference on {:,}".format(op, dtype, *counts))
