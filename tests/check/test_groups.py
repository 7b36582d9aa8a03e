"""One finding for each cause, by harm, and a grid that agrees with them."""

import numpy as np
import pytest

import gradlaw as gl

pytestmark = pytest.mark.slow


def rough_exp(x):
    exact = np.exp(x.astype("f8"))
    return np.where(abs(x) < 80, exact * (1 + 2**-17 * np.sign(np.sin(40 * x))), exact).astype("f4")


def checked(softmax_of=lambda y: y, **more):
    def softmax(x, axis):
        weights = rough_exp(x - x.max(axis, keepdims=True)).astype("f8")
        return softmax_of((weights / weights.sum(axis, keepdims=True)).astype("f4"))

    backend = gl.Adapter(
        "b", dtypes=["float32"], ops={"exp": rough_exp, "softmax": softmax, **more}
    )
    return gl.check(backend, laws=["op.value", "program.steps"], budget="quick")


def harms(report):
    return [(x["smallest"]["failure"]["ops"], x["harm"]) for x in report.to_json()["findings"]]


def test_a_composite_that_only_passes_an_error_on_is_no_finding_of_its_own():
    report = checked()
    assert harms(report) == [(["exp"], "a slight error")]
    assert "softmax (op.value)" in str(report)


def test_a_slight_error_buries_no_wrong_value_and_the_most_harmful_leads():
    def neg(x):
        if x.size > 1:
            raise ValueError("no kernel")
        return -x

    report = checked(lambda y: 2 * y, neg=neg, abs=lambda x: np.where(x < 0, np.nan, abs(x)))
    assert harms(report) == [
        (["abs"], "a NaN or an infinity"),
        (["softmax"], "a wrong value"),
        (["exp"], "a slight error"),
        (["neg"], "a refusal"),
    ]


def test_the_worst_case_stands_beside_the_smallest():
    def sigmoid(x):
        return np.float32(0.5) + np.float32(0.5) * np.tanh(x / 2)

    backend = gl.Adapter("b", dtypes=["float32"], ops={"sigmoid": sigmoid})
    (finding,) = gl.check(backend, laws="op.value", budget="quick").to_json()["findings"]
    assert finding["worst"]["failure"]["actual"]["data"] == ["0x00000000"]
    assert finding["worst"]["failure"]["ulps"] > 8e8 > finding["smallest"]["failure"]["ulps"]


def test_the_grid_marks_the_op_that_is_blamed():
    backend = gl.Adapter("b", dtypes=["float32"], ops={"neg": np.copy, "abs": np.abs})
    report = gl.check(backend, laws="program.steps", budget="quick")
    assert {(x.op, x.status) for x in report.cells} == {
        ("neg", "violation"),
        ("program", "from neg"),
    }
