"""What a pass means: enough was judged, nothing gross was excused, and the rest is counted."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gradlaw as gl
from check import small_backends as small
from commands import gradlaw
from gradlaw.laws.search.ulps import measure_ulps

pytestmark = pytest.mark.slow


def check(name, *options):
    done = gradlaw(
        "check", f"py:{small.__file__}:{name}", "--jobs", 1, "--json", "r.json", *options
    )
    return done, json.loads(Path("r.json").read_text())


def failures(report):
    return [result["failure"] for result in report["results"] if "failure" in result]


def test_what_the_probe_measures_is_judged_at_its_worst_input():
    done, report = check("exp_doubled_in_a_band", "--law", "op.value", "--budget", "quick")
    (failure,) = failures(report)
    assert done.returncode == 1 and abs(failure["ulps"] - 2**23) < 8
    assert done.stderr.startswith("gradlaw: found: violation  op.value  exp, float32, forward")


def test_a_survey_counts_results_that_are_no_numbers():
    assert measure_ulps(small.tanh_gives_nan(), "tanh", gl.float16) > 1000


def test_too_few_judged_cases_are_no_pass():
    done, report = check("abs_declines_nearly_all")
    value = next(x for x in report["results"] if (x["law"], x["op"]) == ("op.value", "abs"))
    assert (done.returncode, value["verdict"]) == (2, "inconclusive")
    assert f"only {value['judged']} of {value['cases']} cases were judged" in value["reasons"]
    assert "% of the cases were judged" in done.stdout and "PASSED" not in done.stdout


@pytest.mark.parametrize(
    ("wrong_where", "passes"),
    [
        (lambda g: (abs(g) < 0.07) & (g != 0), False),
        (lambda g: (abs(g) > 14) & np.isfinite(g), False),
        (lambda g: False, True),
    ],
)
def test_a_float16_gradient_is_judged_at_any_cotangent(wrong_where, passes):
    assert gl.check(small.tanh_gradient(wrong_where), laws="op.gradient").passed == passes


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--op", "neg,abs"], "abs"),
        (["--op", "neg,grad"], "grad"),
        (["--dtype", "f32,f16"], "float16"),
        (["--law", "op.value,op.gradient"], "op.gradient"),
    ],
)
def test_what_is_asked_for_must_be_judged(options, named):
    done, report = check("only_neg", "--budget", "quick", *options)
    assert (done.returncode, report["passed"]) == (2, False)
    assert f"asked for, and not judged: {named}\n" in done.stderr


def test_the_report_says_what_was_not_reached():
    done, report = check("only_neg", "--budget", "quick")
    assert done.returncode == 0 and "gradients: it lists no grad" in done.stdout
    assert "abs" in report["not_reached"]["ops that it does not list"]
    assert any("transposed" in layouts for layouts in report["not_reached"].values())


def test_an_op_that_always_raises_has_refused_nothing():
    assert not gl.check(small.adapter(add=lambda a: a), laws="op.refusals").passed
    assert gl.check(small.adapter(add=np.add), laws="op.refusals").passed


@pytest.mark.parametrize("seed", range(3))
def test_a_negative_axis_is_sent_unless_the_adapter_declines_it(seed):
    report = gl.check(small.axis_loses_its_sign(), laws="op.layouts", seed=seed)
    assert "passes with the axis counted from the front" in str(report)
    assert gl.check(small.axis_loses_its_sign(negative_axes=False), laws="op.layouts", seed=seed)


def test_only_a_file_excuses_a_gross_result():
    done, report = check("sums_in_float16", "--law", "op.precision")
    assert done.returncode == 1 and "gross" in failures(report)[0]["message"]
    assert gradlaw(*failures(report)[0]["replay"].split()[1:]).returncode == 1
    gradlaw("probe", f"py:{small.__file__}:sums_in_float16", "-o", "mine.toml", "--jobs", 1)
    done, report = check("sums_in_float16", "--law", "op.precision", "--profile", "mine.toml")
    assert done.returncode == 0
    assert [warning["convention"] for warning in report["warnings"]] == ["accumulator = narrow"]


def test_a_warning_has_an_example_and_fails_only_a_strict_check():
    options = ["--law", "op.value", "--budget", "quick"]
    done, report = check("divides_by_a_reciprocal", *options)
    assert done.returncode == 0 and " warning" in done.stdout.splitlines()[-1]
    assert all(" gives " in warning["example"] for warning in report["warnings"])
    done, _ = check("divides_by_a_reciprocal", *options, "--strict")
    assert done.returncode == 1 and done.stdout.splitlines()[-1].startswith("FAILED by --strict")
    assert check("only_neg", *options, "--strict")[0].returncode == 0


def test_lower_limits_leave_large_cases_unjudged():
    done, report = check("only_neg", "--law", "op.sizes", "--max-elements", 5000)
    (result,) = (result for result in report["results"] if result["op"] == "neg")
    assert done.returncode == 0 and 0 < result["judged"] < result["cases"]


def test_a_flush_that_shows_only_in_the_gradient_is_a_convention():
    def logsumexp(x, axis):
        return gl.logsumexp(gl.tensor(x), axis).numpy()

    def grad(y, g, x):
        gradient = gl.vjp(lambda x: gl.logsumexp(x, y.axis), x.value)[1](g.value)[0].numpy()
        return SimpleNamespace(value=np.where(abs(gradient) < 2.0**-126, gradient * 0, gradient))

    ops = {
        "logsumexp": lambda x, axis: SimpleNamespace(value=logsumexp(x.value, axis), axis=axis),
        "grad": grad,
    }
    backend = gl.Adapter(
        "mine",
        dtypes=["float32"],
        ops=ops,
        from_numpy=lambda x: SimpleNamespace(value=x),
        to_numpy=lambda x: x.value,
    )
    report = gl.check(backend, ops="logsumexp", laws="op.gradient")
    assert report.passed and "subnormals = flushed" in str(report)
