"""`record`, and the replay of what it records."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.interpreter import evaluate
from gradlaw.engine.tensor import IMPLEMENTATIONS, stored

WEIGHT = gl.tensor([[1, -2], [0.5, 3], [-1, 0.25]], gl.float32)


def loss(x):
    return gl.cross_entropy(gl.layer_norm(gl.relu(x @ WEIGHT) ** 2, eps=0.5), targets=[1, 0])


FUNCTIONS = {
    "value": loss,
    "gradient": gl.grad(loss),
    "second gradient": gl.grad(lambda x: gl.sum(gl.grad(loss)(x) * x)),
    "unused": gl.grad(lambda x: gl.sum(WEIGHT)),
    "identity": lambda x: x,
    "moved to fast": lambda x: gl.tensor(x * 2, on="fast") + 1,
    "moved to reference": lambda x: gl.tensor(x * 2, on="reference") + 1,
    "recorded inside": lambda x: x * len(gl.record(gl.exp, x).steps),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_program_replays_on_other_inputs(name, on):
    function, rng = FUNCTIONS[name], np.random.default_rng(5)
    first, second = (gl.tensor(rng.standard_normal((2, 3)), gl.float32, on=on) for _ in range(2))
    program = gl.record(function, first)
    assert program.inputs["x0"] == stored(first)
    program = replace(program, inputs={**program.inputs, "x0": stored(second)})
    for kernels in IMPLEMENTATIONS.values():
        (replayed,) = evaluate(program, kernels).values()
        assert stored(replayed) == stored(function(second))


def test_several_arguments_and_results(on):
    program = gl.record(lambda a, b: (a - b, b), gl.tensor(1, on=on), 2)
    assert repr(program).splitlines() == [
        "x0 = float64[] [1.0]",
        "x1 = float64[] [2.0]",
        "v0 = sub(x0, x1)",
        "return v0, x1",
    ]
    case = json.loads(json.dumps(program.to_json()))
    assert case["steps"] == [{"out": "v0", "op": "sub", "args": ["x0", "x1"]}]


def test_a_tensor_that_outlives_one_recording_is_a_constant_of_the_next(on):
    leaked = []
    gl.record(lambda x: leaked.append(x * 2) or x, gl.tensor(3, on=on))
    for function in (lambda x: leaked[0] - x, lambda x: -(x - leaked[0])):
        for argument, difference in ((1, 5), (leaked[0], 0)):
            program = gl.record(function, argument)
            assert [step.op for step in program.steps if step.op != "neg"] == ["sub"]
            assert float(*evaluate(program, IMPLEMENTATIONS[on]).values()) == difference
    assert float(pickle.loads(pickle.dumps(leaked[0] + 1))) == 7


def test_the_function_must_return_tensors():
    with pytest.raises(gl.BadCase, match="must return tensors"):
        gl.record(lambda x: [x, 1], 1)
