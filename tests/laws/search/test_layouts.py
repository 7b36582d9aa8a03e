"""Each layout is reached by a pinned case, and so on every seed."""

import pytest

from zoo.checks import hunt
from zoo.faults import FAULTS


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_that_needs_a_transposed_operand_is_caught_at_the_quick_budget(seed):
    assert hunt(FAULTS["ExpAssumesAContiguousOperand"], "quick", seed).failed
