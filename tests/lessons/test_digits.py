"""The digits example learns, gives the same weights every time, and matches `reference`."""

import re
import runpy
from pathlib import Path

import pytest

from example_runs import NO_SIMD, python, threads

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "examples" / "digits" / "train.py"
DIGEST = "a4172fc26db0c58377b338cb0edf0f6cc3460b23bf1d812332592ffba2848033"


@pytest.mark.parametrize(
    "environment", [threads(1), threads(4) | NO_SIMD], ids=["1 thread", "4 threads, no SIMD"]
)
def test_it_learns_and_ends_on_the_same_weights(environment):
    printed = python(SCRIPT, **environment)
    right, count = map(int, re.search(r"held out: (\d+) of (\d+)", printed).groups())
    assert right / count > 0.95
    assert printed.endswith(f"weights: {DIGEST}\n")


def test_that_setting_does_switch_numpys_wider_paths_off():
    listing = (
        "from numpy.lib.introspect import opt_func_info as info;"
        "print(*{kind['current'] for f in info().values() for kind in f.values()}, sep='\\n')"
    )
    assert all(
        line.startswith("baseline") for line in python("-c", listing, **NO_SIMD).splitlines()
    )


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(SCRIPT))


def test_no_held_out_image_is_trained_on(example):
    (training, _), (held_out, _) = example["load"]()
    assert (len(training), len(held_out)) == (1437, 360)
    assert not {x.tobytes() for x in training} & {x.tobytes() for x in held_out}


def test_the_first_steps_match_the_reference_word_for_word(example):
    (images, labels), _ = example["load"]()
    runs = {
        on: list(example["train"]((images[:6], labels[:6]), epochs=1, batch=2, on=on))
        for on in ("fast", "reference")
    }
    assert len(runs["reference"]) == 3
    for (_, loss, weights), (_, slow_loss, slow_weights) in zip(*runs.values(), strict=True):
        for ours, slow in zip([loss, *weights], [slow_loss, *slow_weights], strict=True):
            assert (ours.on, slow.on) == ("fast", "reference")
            assert ours.words == slow.words
    assert len({example["digest"](weights) for _, _, weights in runs["fast"]}) == 3
