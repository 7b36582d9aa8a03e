"""Saved cases, and a backend's answer beside ours."""

import json

import pytest

import gradlaw as gl
from zoo.engine import EngineAdapter
from zoo.faults import FAULTS


def counterexample(fault, folder, **options):
    backend = EngineAdapter(FAULTS[fault].engine())
    report = gl.check(backend, dtypes="float32", profile="spec", fail_fast=True, **options)
    (case,) = (r["counterexample"] for r in report.to_json()["results"] if "failure" in r)
    (folder / "case.json").write_text(json.dumps(case))
    (folder / "faulty.py").write_text(
        "from zoo.engine import EngineAdapter\nfrom zoo.faults import FAULTS\n"
        f"backend = EngineAdapter(FAULTS[{fault!r}].engine())\n"
    )
    return folder / "case.json", f"py:{folder / 'faulty.py'}:backend"


def test_a_large_counterexample_is_explained_beside_its_backend(
    explain, tmp_path, monkeypatch, request
):
    monkeypatch.setenv("PYTHONPATH", str(request.path.parents[1]))
    fault = "MaxLosesNanFrom4096Elements"
    case, backend = counterexample(fault, tmp_path, ops="max_along", laws="op.sizes")
    text = explain(case, "--backend", backend, "--profile", "spec", status=1)
    assert "the first NaN wins" in text
    assert "NaN (0x7fc00000) 1.0 (0x3f800000)" in text
    assert "violation: no freedom or convention explains this." in text
    assert len(text) < 4000


def saved(folder, *cases):
    path = folder / "cases.jsonl"
    path.write_text("".join(json.dumps({"gradlaw": 1} | case) + "\n" for case in cases))
    return path


def one_step(op, name="x", **more):
    inputs = {name: {"dtype": "float16", "shape": [2], "data": [1, 2]}}
    step = {"out": "y", "op": op, "args": [name], "params": more.pop("params", {})}
    return {"inputs": inputs, "steps": [step], "outputs": ["y"]} | more


def test_a_case_is_picked_from_several(explain, tmp_path):
    path = saved(tmp_path, one_step("neg"), one_step("sum") | {"name": "total"})
    assert "y = -x" in explain(path, "--case", 1)
    assert "Backward" not in explain(path, "--case", "total")
    assert "dx = [3.0, 3.0]" in explain(path, "--case", "total", "--cotangent", 3)
    for more, cause in [((), "holds 2"), (("--case", 3), "unknown case"), (("x=1",), "its own")]:
        with pytest.raises(gl.BadRequest, match=cause):
            explain(path, *more)


def test_a_case_that_the_spec_refuses_is_explained(explain, tmp_path):
    case = one_step("sum_along", params={"axis": 1}, expect={"error": "BadAxis"})
    text = explain(saved(tmp_path, case), "--backend", "fast")
    assert "The spec refuses y = sum_along(x, axis=1) BadAxis:" in text
    assert "it refuses too" in text


def test_a_wrong_expectation_is_pointed_out(explain, tmp_path):
    expect = {"outputs": {"y": {"dtype": "float16", "shape": [], "data": [4]}}}
    assert "not the spec's answer" in explain(saved(tmp_path, one_step("sum", expect=expect)))


def test_a_name_cannot_steer_the_terminal(explain, tmp_path):
    text = explain(saved(tmp_path, one_step("neg", "\x1b[2J\nResults")), "--order", 1)
    assert "\x1b" not in text
    assert "\\x1b[2J" in text


def test_a_convention_explains_a_difference():
    pytest.importorskip("torch")
    text = str(gl.explain(gl.maximum, [1, 2], [1, 0], dtype="f32", backend=gl.adapter("torch")))
    text = " ".join(text.split())
    assert "da[0] 1.0 (0x3f800000) 0.5 (0x3f000000)" in text
    assert "in maximum it has the convention tie_gradient = split, where the spec has first" in text


def test_a_freedom_explains_a_difference_and_what_is_not_offered_is_said():
    backwards = gl.Adapter("backwards", dtypes=["float32"], ops={"sum": lambda x: sum(x[::-1])})
    text = str(gl.explain(gl.sum, [1e8, 1, -1e8, 1], dtype="f32", backend=backwards))
    assert "1.0 (0x3f800000)  0.0 (0x00000000)" in text
    assert "Only the forward pass is compared: the backend does not list grad." in text
    assert "allowed: the spec leaves the order of summation free" in text
    assert "unsupported: " in str(gl.explain(gl.exp, 1, dtype="f32", backend=backwards))
