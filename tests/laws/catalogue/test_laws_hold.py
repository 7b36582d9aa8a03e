"""Every law holds across reference and fast, and a check is a function of its seed."""

import json
import subprocess
import sys

import pytest

import gradlaw as gl
from gradlaw.laws.catalogue import LAWS

pytestmark = pytest.mark.slow


def verdicts(report):
    return {result["verdict"] for result in report.to_json()["results"]}


@pytest.mark.parametrize("name", LAWS)
def test_the_law_holds_in_every_format(name):
    report = gl.check("fast", laws=[name], budget="quick")
    assert verdicts(report) == {"exact"}, str(report)


def test_reference_can_be_the_subject():
    report = gl.check("reference", ops=["max_pool", "sum_to_size"], dtypes="bf16", budget="quick")
    assert verdicts(report) == {"exact"}, str(report)


def test_each_myth_comes_with_its_counterexample():
    results = gl.check("fast", laws=["myth"], dtypes="float32", budget="quick").to_json()["results"]
    assert len(results) == sum(law.is_myth for law in LAWS.values()) > 4
    assert all(result["refutation"]["steps"] for result in results)


def test_the_results_do_not_depend_on_the_number_of_jobs(tmp_path):
    def report(jobs):
        options = [
            "--op",
            "sum",
            "--op",
            "div",
            "--dtype",
            "f32",
            "--budget",
            "quick",
            "--seed",
            "7",
        ]
        command = ["check", "numpy", "--exact", *options, "--jobs", jobs, "--json", "out.json"]
        done = subprocess.run(
            [sys.executable, "-m", "gradlaw", *command], cwd=tmp_path, check=False
        )
        assert done.returncode == 1  # numpy sums pairwise
        return json.loads((tmp_path / "out.json").read_text())

    assert report("1") == report("2")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"ops": ["sofmax"]}, "did you mean 'softmax'"),
        ({"laws": ["sum_to_size.identiy"]}, "did you mean 'sum_to_size.identity'"),
        ({"laws": ["matmul.order"], "ops": ["sum"]}, "no law is selected"),
        ({"budget": "quik"}, "did you mean 'quick'"),
        ({"exact": True, "profile": "spec"}, "give one"),
    ],
)
def test_a_bad_request_names_its_cause(options, said):
    with pytest.raises(gl.BadRequest, match=said):
        gl.check("fast", **options)


def test_a_backend_that_offers_nothing_has_not_passed():
    def refuse(*operands):
        raise NotImplementedError("later")

    report = gl.check(gl.Adapter("empty", dtypes=["f32"], ops={"add": refuse}), budget="quick")
    assert verdicts(report) == {"unsupported"}
    assert not report.passed
