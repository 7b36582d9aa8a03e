"""The series that judge `fast`, against MPFR."""

import numpy as np
import pytest

from cross_checks import mpfr
from gradlaw.spec.formats import float32
from gradlaw.sweep.screen import ESTIMATES, MARGIN, screened

EDGES = [0, 1, 0x007FFFFF, 0x00800000, 0x3F7FFFFF, 0x3F800000, 0x3F800001, 0x7F7FFFFF, 0x7F800000]
# Where exp overflows, turns subnormal and underflows, and two NaNs.
EDGES += [0x42B17217, 0x42B17218, 0x42AEAC4F, 0x42AEAC50, 0x42CFF1B4, 0x42CFF1B5]
EDGES += [0x7F800001, 0x7FC00000]


def samples():
    random = np.random.default_rng(0)
    bending = np.ldexp(random.uniform(1, 2, 1500), random.integers(-8, 7, 1500))
    # The ends of the reduced ranges, where the series are at their worst.
    seams = np.concatenate(
        [np.arange(1, 300) * np.log(2) / 4, np.sqrt(2) * 2.0 ** np.arange(-9, 9)]
    )
    turns = [*np.pi / 2 * random.integers(1, 2**22, 100), 16367173 * 2.0**72]
    numbers = np.concatenate([bending, seams, turns]).astype(np.float32).view(np.uint32)
    words = np.concatenate([numbers, random.integers(2**31, size=1000), EDGES]).astype(np.uint32)
    return np.concatenate([words, words | float32.sign_bit])


@pytest.mark.parametrize("op", ESTIMATES)
def test_every_word_that_it_decides_is_mpfrs(op):
    x = samples().view(np.float32)
    words, close_calls = screened(op, x.view(np.uint32))
    decided = np.delete(np.arange(x.size), close_calls)
    assert decided.size > 0.99 * x.size
    wanted = mpfr.expected(op, x.dtype, x[decided])
    assert not mpfr.differences(words[decided].view(np.float32), wanted, x[decided])


@pytest.mark.parametrize("op", ESTIMATES)
def test_the_margin_is_far_wider_than_the_error(op):
    x = mpfr.as_float64(samples().view(np.float32))
    exact = mpfr.expected(op, x.dtype, x)
    counts = (np.abs(exact) > 2.0**-151) & (np.abs(exact) < 2.0**129)
    with np.errstate(all="ignore"):
        errors = np.abs(ESTIMATES[op](x) / exact - 1)[counts]
    assert errors.size > x.size / 3
    assert errors.max() < MARGIN / 64


def test_a_result_next_to_a_midpoint_is_left_open():
    # sigmoid(2^-23) is 1/2 + 2^-25 - 2^-69 / 48, just below the midpoint of two words.
    x = np.array([1, 2.0**-23], np.float32)
    assert screened("sigmoid", x.view(np.uint32))[1].tolist() == [1]
