"""A snippet, run with no gradlaw, gives what the adapter gave."""

import pytest

import gradlaw as gl
from gradlaw.backends.base import ask
from gradlaw.engine.conversions import array_words
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.fixed_calls import long_calls
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.distances import is_same
from gradlaw.reports.snippets import snippet
from gradlaw.spec.families import FORWARD_OPS


def agrees_with_its_adapter(backend, program):
    given = ask(gl.adapter(backend), program).values
    code = snippet(backend, program, "y", "")
    assert "gradlaw" not in code
    names = {}
    exec(code, names)
    return all(is_same(words, array_words(names[name])) for name, words in given.items())


@pytest.mark.parametrize(
    ("backend", "op"),
    [(b, op) for b in ("torch", "jax") for op in FORWARD_OPS if (b, op) != ("jax", "rms_norm")],
)
def test_each_op_and_its_gradient(backend, op):
    valid = long_calls(op, 3, [gl.bfloat16])[0]
    program = one_call(valid, gl.float32, FixedSource(), [palettes.positive], palettes.ordinary)
    assert agrees_with_its_adapter(backend, program)


@pytest.mark.parametrize("backend", ["torch", "jax", "jax:jit"])
@pytest.mark.parametrize("dtype", [gl.float64, gl.bfloat16, gl.float16])
def test_special_values_and_literals(backend, dtype):
    program = one_call(
        call("pow", -2.0, (40,)), dtype, FixedSource(), [palettes.runs], palettes.zeros
    )
    assert agrees_with_its_adapter(backend, program)
