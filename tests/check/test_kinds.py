"""What a check says of integers, bools and extras."""

import numpy as np
import pytest

import gradlaw as gl

pytestmark = pytest.mark.slow


def test_a_backend_with_no_float_is_checked():
    backend = gl.Adapter("ints", dtypes=["int32"], ops={"add": np.add, "exp": np.exp})
    report = gl.check(backend, budget="quick")
    assert report.passed
    assert "Judged: add in int32" in str(report)


def test_a_wrong_integer_is_a_finding_of_its_own_with_no_ulps():
    ops = {"add": lambda a, b: (a + 0.0 + b).astype(np.result_type(a, b))}
    backend = gl.Adapter("floating", dtypes=["float32", "int64"], ops=ops)
    report = gl.check(backend, laws=["op.value", "op.kinds"], ops="add", budget="quick")
    of_integers, of_floats = ("\n".join(finding.lines) for finding in report.findings)
    assert "add.int64.forward:discrete" in of_integers
    assert "ULP" not in of_integers and "(0x" not in of_integers
    assert "add.float32.forward:zero-sign" in of_floats


def test_the_extras_that_were_not_reached_are_named():
    ops = {"avg_pool": lambda x, size, stride: gl.avg_pool(gl.tensor(x), size, stride).numpy()}
    backend = gl.Adapter("plain", dtypes=["float32"], ops=ops)
    report = gl.check(backend, laws="op.value", ops="avg_pool", budget="quick")
    assert "extras that it does not list: avg_pool.padding" in str(report)
