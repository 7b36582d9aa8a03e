"""A snippet, run with no gradlaw, gives what the adapter gave."""

from functools import cache

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.backends.base import ask
from gradlaw.backends.loader import table_of
from gradlaw.engine.conversions import array_words, is_array
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.fixed_calls import long_calls
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.distances import is_same
from gradlaw.reports.snippets.code import script
from gradlaw.reports.snippets.library import library_calls
from gradlaw.spec.cases import NotOffered
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.words import Words
from row_calls import CALLS, program_of

pytestmark = pytest.mark.slow

adapter = cache(gl.adapter)
LIBRARIES = ("torch", "jax", "numpy", "array-api:array_api_strict", "tinygrad")
LIBRARIES += ("mlx", "onnxruntime")
OTHER_OPS = [op for op in FORWARD_OPS if not any(x.startswith(f"{op}(") for x in CALLS)]
FAULTS = {
    "torch": {
        "group_norm(x(2, 6, 3), 2, None, x(6), eps=0.125)",
        "attention(x(2, 3, 3, 4), x(2, 3, 5, 4), x(2, 3, 5, 4), given([1, 0, 1, 1, 0], bool))",
    }
}


@pytest.fixture(autouse=True)
def tinygrad_needs_no_compiler(monkeypatch):
    monkeypatch.setenv("DEV", "PYTHON")


def words_of(value):
    is_tinygrads = type(value).__module__.startswith("tinygrad")
    value = value.numpy() if is_tinygrads else value
    return array_words(value if is_array(value) else np.from_dlpack(value))


def agrees_with_its_adapter(backend, program):
    given = ask(adapter(backend), program).values
    calls = library_calls(backend, program, None)
    code = script([*calls.setup, *calls.steps], calls.imports)
    assert "gradlaw" not in code
    names = {}
    exec(code, names)
    return all(is_same(words, words_of(names[name])) for name, words in given.items())


@pytest.mark.parametrize(
    ("backend", "op"),
    [(name, op) for name in LIBRARIES for op in OTHER_OPS if op in table_of(name).rows],
)
def test_each_op_and_its_gradient(backend, op):
    valid = long_calls(op, 3, [gl.float64])[0]
    cotangent = palettes.ordinary if "grad" in adapter(backend).greeting.ops else None
    program = one_call(valid, gl.float32, FixedSource(), [palettes.positive], cotangent)
    assert agrees_with_its_adapter(backend, program)


# The least number of the calls that each library offers and gets right.
@pytest.mark.parametrize(
    ("backend", "offered"),
    list(zip(LIBRARIES, (138, 114, 99, 87, 133, 129, 120), strict=True)),
)
def test_each_spelling_means_its_op(backend, offered):
    library, right = adapter(backend), 0
    for each in set(CALLS) - FAULTS.get(backend, set()):
        program = program_of(each, gradients=backend in ("torch", "mlx"))
        if not isinstance(reply := ask(library, program), NotOffered):
            for name, words in answer(program, FAST).values.items():
                found, wanted = to_array(reply.values[name]), to_array(words)
                np.testing.assert_allclose(found, wanted, 1e-4, 1e-5, err_msg=each, strict=True)
            assert agrees_with_its_adapter(backend, program), each
            right += 1
    assert right >= offered


@pytest.mark.parametrize("backend", ["torch", "jax", "jax:jit"])
@pytest.mark.parametrize("dtype", [gl.float64, gl.bfloat16, gl.float16])
def test_special_values_and_literals(backend, dtype):
    program = one_call(
        call("pow", -2.0, (40,)), dtype, FixedSource(), [palettes.runs], palettes.zeros
    )
    assert agrees_with_its_adapter(backend, program)


@pytest.mark.parametrize("backend", ["torch", "jax", "mlx"])
def test_a_float_made_of_integers_has_a_gradient(backend):
    made = program_of("mul(cast(given([2, 3]), dtype='float32'), 5)")
    program = made.with_gradients("y2", "g", Words.of_numbers(gl.float32, (2,), [1, 2]), {"d": "y"})
    assert to_array(ask(adapter(backend), program).values["d"]).tolist() == [5, 10]
    assert agrees_with_its_adapter(backend, program)


@pytest.mark.parametrize("operands", [(0.5, (9,)), ((9,), -0.5)])
def test_a_row_with_conditions_prints_the_spelling_that_it_runs(operands):
    program = one_call(call("maximum", *operands), gl.float32, FixedSource(), [palettes.ties], None)
    assert agrees_with_its_adapter("torch", program)
