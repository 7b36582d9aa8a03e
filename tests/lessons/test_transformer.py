"""The transformer learns, and ends on the same weights by every method."""

import re
import runpy
from collections import Counter
from pathlib import Path

import pytest

from example_runs import NO_SIMD, python, threads
from gradlaw.fast import compiled, compiled_functions, compiled_layers, plans, tuning

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "examples" / "transformer" / "train.py"
DIGEST = "14930b54f312bafdb6207978a0e5dbf629de286528563c6d5fd912d5018c5f67"
AFTER_SIX_STEPS = "838538e1613189eccbb487029d1bff5ebc186889cdf34459602055fe8ad0777e"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(SCRIPT))


def test_it_learns_to_sort_lines_that_it_has_not_seen(example):
    training, held_out = example["load"]()
    assert not {x.tobytes() for x in training} & {x.tobytes() for x in held_out}
    printed = python(SCRIPT, **threads(1))
    first, *_, last = map(float, re.findall(r"loss (\S+)", printed))
    right, count = map(int, re.search(r"held out: (\d+) of (\d+)", printed).groups())
    assert last < first / 20
    assert right / count > 0.95
    assert printed.endswith(f"weights: {DIGEST}\n")


@pytest.mark.parametrize(
    "environment", [threads(1), threads(4) | NO_SIMD], ids=["1 thread", "4 threads, no SIMD"]
)
def test_threads_and_vector_instructions_change_no_weight(environment):
    assert python(SCRIPT, "--steps=6", **environment).endswith(f"{AFTER_SIX_STEPS}\n")


def test_compiled_loops_and_blocks_change_no_weight(example, monkeypatch):
    calls = Counter()

    def count_calls(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: calls.update([name]) or function(*given))

    watched = [(compiled, "add_products"), (compiled_functions, "evaluate"), (plans, "_carry_out")]
    watched += [(compiled_layers, "norm"), (compiled_layers, "gelu")]
    for module, name in watched:
        count_calls(module, name)
    monkeypatch.setenv("GRADLAW_JIT", "always")
    monkeypatch.setattr(tuning, "BLOCK", 2**13)
    *_, (_, weights) = example["train"](example["load"]()[0], steps=6)
    assert example["digest"](weights) == AFTER_SIX_STEPS
    assert set(calls) == {name for _, name in watched}
