"""What is said of masks, indices and integers, and of the NaN that passes a mask."""

import json
from pathlib import Path

import numpy as np
import pytest

import gradlaw as gl
from commands import tensor

LESSON = "A mask keeps a NaN out of a value, but not out of its gradient."


@pytest.mark.parametrize(
    ("expression", "x", "said"),
    [
        ("where(x <= 0, 0, sqrt(x))", "-1", "it arose in t2, where sqrt(-1.0) has no real value"),
        ("where(x <= 0, 0, sqrt(x))", "[4, 0]", "dx[1] is NaN: 0.0 / 0.0 has no real value"),
        ("where(x < 50, 2 * exp(x), x)", "100", "the rule of `exp`, and 0.0 * inf is NaN"),
    ],
)
def test_the_nan_that_passes_a_mask_is_taught(explain, expression, x, said):
    text = explain(expression, f"x={x}")
    assert said in text
    assert LESSON in text


def test_a_mask_is_not_blamed_for_the_branch_that_it_takes(explain):
    text = explain("where(x <= 0, sqrt(x), 0)", "x=-1", "--cotangent", 0)
    assert "dx is NaN: it arose in t2" in text
    assert LESSON not in text
    assert "dx = 0.0 (0x00000000)" in explain(
        "m = x <= 0; where(m, 0, sqrt(where(m, 1, x)))", "x=-1"
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["where(m, x, 0)", "m=[true,false]"], "takes the constant 0.0, and not x[1] (2.0)"),
        (["where(x > 1, 1, 0) * x"], "y = [0.0, 2.0]"),
        (["~(x < 2) | (x != x) & [true, True]"], "Results y = [False, True]"),
        (["x % -1.5"], "y = [-0.5, -1.0]"),
        (["take(x, i, 0)", "i=[-1]"], "i[0] is -1, so this takes x[1] (2.0)"),
        (["take(x, [1, 1], 0)"], "dx[0] is 0.0, not -0.0: no index picks this element"),
        (["add_at(-0.0 * x, [0], [0], 0)"], "-0.0 + 0.0 is +0.0; only -0.0 + -0.0 gives -0.0"),
        (["argmax_along(x * 0, 0)"], "^ tie: t1[1] (0.0) is equal to it"),
        (["sort(-x, 0)"], "t1[1] (-2.0), at position 1, comes here in ascending order"),
        (["min_along(x, 0)"], "x[1] (2.0) is not below the first minimum, x[0] (1.0)"),
        (["leaky_relu(-x)"], "t1[0] (-1.0) > 0.0 is False, so this takes"),
        (["clamp(x, None, 1.5)"], "y = clamp(x, high=1.5)"),
        (["rms_norm(x, 0, bias=x)"], "y = rms_norm(x, bias=x, eps=0.0)"),
        (["cross_entropy([[1, 2]], t)", "t=[1]"], "y = cross_entropy(c1, labels=t)"),
        (["attention(q, q, q, causal=true)", "q=[[1]]"], "attention(q, q, q, causal=True)"),
        (["i + 1", "i:int32=2**31-1"], "2147483648 wraps around"),
        (["i + (2**53 + 1)", "i:int64=2**53+1"], f"Results y = {2**54 + 2}"),
        (["cast(x * 2e9, int32)"], "y = [2000000000, 2147483647]"),
        (["x * 0 / 0 == x"], "a NaN is unequal to everything"),
        (["erf(x * 64)"], "erf(64.0) = 0.9999999999999... -> 1.0 0x3f800000 <0.001 ULP"),
        (["log2(x * 64)"], "log2(128.0) = 7 -> 7.0 0x40e00000 exact"),
        (["sin(exp(x * 1e30)) % exp(x * -1e30) + expm1(exp(x * 1e30))"], "y = [NaN, NaN]"),
    ],
)
def test_what_is_said(explain, arguments, said):
    assert said in explain(*arguments, "x=[1, 2]")


def test_a_function_keeps_its_masks_and_indices():
    def function(x, keep, places):
        return gl.take(gl.where(keep, x, 0), places, axis=0)

    places = gl.tensor(np.array([1, 1]))
    text = str(gl.explain(function, [1, 2], [False, True], places, dtype=gl.float16))
    assert "dx = [0.0, 2.0]" in text
    assert "dplaces" not in text
    assert "Backward" not in str(gl.explain(gl.isnan, 1))
    with pytest.raises(gl.NotDifferentiable):
        gl.explain(gl.isnan, 1, order=1)


def test_a_case_is_explained_up_to_an_index_that_was_computed_out_of_range(explain):
    steps = [
        {"out": "i", "op": "cast", "args": ["x"], "params": {"dtype": "int32"}},
        {"out": "y", "op": "take", "args": ["x", "i"], "params": {"axis": 0}},
    ]
    case = {"gradlaw": 1, "inputs": {"x": tensor([2.5])}, "steps": steps, "outputs": ["y"]}
    Path("case.json").write_text(json.dumps(case | {"expect": {"error": "BadIndex"}}))
    text = explain("case.json")
    assert "int32(2.5) is 2" in text
    assert "The spec refuses y = take(x, i, axis=0) BadIndex" in text
    assert "not the spec's answer" not in text
