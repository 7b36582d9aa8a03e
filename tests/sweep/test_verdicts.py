"""Planted words are found, told apart, and judged as `check` judges them."""

import numpy as np
import pytest

from gradlaw import Adapter
from gradlaw.laws.judge.distances import differs
from gradlaw.laws.judge.replies import judge
from gradlaw.spec.cases import Outputs
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.formats import float8_e4m3fn, float16, float32
from gradlaw.spec.profile import EXACT, SPEC, ErrorLimit, Profile, Scope
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words
from gradlaw.sweep.inputs import chosen_inputs
from gradlaw.sweep.methods import by_fast
from gradlaw.sweep.suspects import bearing_on, suspects, unallowed
from sweep.planted import Planted, swept

EXP = chosen_inputs("exp", "float16")
ONE, TWO, E, E_SQUARED = 0x3C00, 0x4000, 0x4170, 0x4764


def test_the_histogram_and_the_worst_error_are_those_planted():
    report = swept(Planted({0: ONE + 1, ONE: E - 20, TWO: E_SQUARED + 20}), EXP, SPEC)
    bars = [(bar["ulps"], bar["count"], bar["violations"]) for bar in report["histogram"]]
    assert bars == [([0, 0], 2**16 - 3, 0), ([1, 1], 1, 0), ([17, 32], 2, 2)]
    lowest = {"input": ["0x3c00"], "expected": "0x4170", "actual": "0x415c", "ulps": 20}
    assert report["worst"] == report["violation"] == lowest
    assert report["counts"] == {"violation": 2, "allowed": 1, "exact": 2**16 - 3}
    assert (report["verdict"], report["passed"]) == ("violation", False)


@pytest.mark.parametrize(
    ("request_", "given", "word", "distance"),
    [
        (("isnan", "float16"), 0x7E01, 0, 1),
        (("cast", "float16", "int32"), 0xBC00, 2, 3),
        (("logical_and", "bool"), (1, 0), 1, 1),
        (("clamp", "float8_e5m2", None, "1", "1"), (0x3C, 0x00, 0x40), 0x3D, 1),
        (("fma", "float8_e5m2", None, "1", "1"), (0x3C, 0x3C, 0x00), 0x3D, 1),
    ],
)
def test_one_wrong_word_of_an_exact_op_is_the_one_violation(request_, given, word, distance):
    report = swept(Planted({given: word}), chosen_inputs(*request_), SPEC)
    assert (report["counts"]["violation"], report["worst_ulps"]) == (1, distance)
    assert [int(x, 16) for x in report["violation"]["input"]] == np.atleast_1d(given).tolist()


@pytest.mark.parametrize(
    ("profile", "ulps", "verdict"),
    [
        (EXACT, 0, "exact"),
        (EXACT, 1, "violation"),
        (SPEC, 4, "allowed"),
        (SPEC, 5, "violation"),
        (Profile(ulps={("exp", float16): 8}), 5, "allowed"),
    ],
)
def test_the_budget_is_the_profiles(profile, ulps, verdict):
    report = swept(Planted({ONE: E + ulps}), EXP, profile)
    assert (report["verdict"], report["worst_ulps"]) == (verdict, ulps)


@pytest.mark.parametrize(
    ("op", "given", "word", "kind"),
    [
        ("exp", 0xCA00, 0x0000, "flushed_result"),
        ("log", 0x0001, 0xFC00, "flushed_operand"),
        ("sqrt", 0x8001, 0x8000, "flushed_operand"),
        ("relu", 0x7E01, 0x7E00, "nan_payload"),
        ("log", 0xBC00, 0x0000, "nan_lost"),
        ("tanh", 0x7C00, 0x7E00, "nan_made"),
        ("tanh", 0x8000, 0x0000, "zero_sign"),
        ("exp", 0x7C00, 0x7BFF, "infinity_lost"),
        ("exp", ONE, 0x7C00, "infinity_made"),
    ],
)
def test_a_special_difference_has_its_own_count_and_no_ulps(op, given, word, kind):
    report = swept(Planted({given: word}), chosen_inputs(op, "float16"), SPEC)
    found = {name: row for name, row in report["special"].items() if row["count"]}
    assert {name: (row["count"], row["violations"]) for name, row in found.items()} == {
        kind: (1, 1)
    }
    assert found[kind]["first"]["input"] == [float16.hex(given)]
    assert (report["worst_ulps"], report["worst"]) == (0, None)


@pytest.mark.parametrize(
    ("into", "given", "word", "kinds"),
    [
        ("float8_e4m3fnuz", 0x7E00, 0x00, ["nan_lost"]),
        ("float8_e4m3fnuz", ONE, 0x80, ["nan_made"]),
        ("float8_e4m3fnuz", 0x1800, 0x80, ["nan_made"]),
        ("float8_e4m3fnuz", 0x1800, 0x00, ["flushed_result"]),
        ("float8_e8m0fnu", ONE, 0xFF, ["nan_made"]),
        ("float4_e2m1fn", 0x8000, 0x00, ["zero_sign"]),
    ],
)
def test_a_format_for_storage_has_its_own_nan_and_zeros(into, given, word, kinds):
    report = swept(Planted({given: word}), chosen_inputs("cast", "float16", into), SPEC)
    assert [name for name, row in report["special"].items() if row["count"]] == kinds
    assert report["worst"] is None


def test_any_nan_will_do_where_arithmetic_makes_one():
    assert swept(Planted({0xBC00: 0xFE55}), chosen_inputs("log", "f16"))["verdict"] == "exact"


def test_ulps_are_counted_across_zero_and_in_the_format_of_the_result():
    report = swept(Planted({ONE: 0xBFF << 52}), chosen_inputs("cast", "float16", "float64"))
    assert report["worst_ulps"] == 2 * (0x3FF << 52)


def test_one_pair_is_found_among_all():
    report = swept(Planted({(0x38, 0x40): 0x45}), chosen_inputs("add", "float8_e4m3fn"), SPEC)
    assert report["counts"] == {"violation": 1, "exact": 2**16 - 1}
    assert report["violation"]["input"] == ["0x38", "0x40"]


def test_the_specs_own_word_is_wrong_where_a_convention_binds():
    inputs = chosen_inputs("mul", "float16", None, "1", "1")
    flushing = Profile({Scope("subnormals", "mul", float16): "flushed"})
    assert swept(Planted({}), inputs, flushing)["counts"]["violation"] == 2 * 1023


@pytest.mark.parametrize(("op", "word"), [("exp", 0x3F800000), ("neg", 0x3F800000)])
def test_fast_is_not_its_own_oracle(op, word, monkeypatch):
    inputs = chosen_inputs(op, "float32", None, "0.9999", "1.0001")
    backend = Planted({word: 0})
    monkeypatch.setattr("gradlaw.sweep.methods.FAST", None)
    assert swept(backend, inputs, name="fast")["counts"] == {
        "violation": 1,
        "exact": inputs.count - 1,
    }


def test_a_close_call_is_settled_by_the_slow_oracle():
    inputs = chosen_inputs("sigmoid", "float32", None, "0x34000000", "0x34000000")
    assert swept(Planted({}), inputs, name="fast")["passed"]
    assert not swept(Planted({0x34000000: 0x3F000001}), inputs, name="fast")["passed"]


def test_the_report_does_not_depend_on_the_size_of_a_batch():
    backend = Planted({0xBC00: 0x35E6, ONE: E + 3, TWO: E_SQUARED - 3, 0xCA00: 0})
    assert swept(backend, EXP, SPEC, batch=2**9) == swept(backend, EXP, SPEC)


def departing(op, dtype, **values):
    return Profile({Scope(name, op, dtype): value for name, value in values.items()})


@pytest.mark.parametrize(
    ("op", "dtype", "profile"),
    [
        ("exp", "float16", SPEC),
        ("log", "float16", departing("log", float16, subnormals="flushed")),
        ("pow", "float16", departing("pow", float16, half_power="sqrt", literal="float32")),
        ("add", "float16", departing("add", float16, subnormals="flushed", literal="float32")),
        ("div", "float16", departing("div", float16, division="reciprocal")),
        ("maximum", "float16", departing("maximum", float16, zero_tie="last")),
        ("minimum", "float16", departing("minimum", float16, nan_payload="rewritten")),
        ("mul", "float8_e4m3fn", departing(PROGRAM, float8_e4m3fn, overflow="saturates")),
    ],
)
def test_each_element_gets_the_verdict_that_check_gives_it(op, dtype, profile):
    inputs, random, size = chosen_inputs(op, dtype), np.random.default_rng(0), 120
    form, unsigned = inputs.dtype, f"u{inputs.dtype.bits // 8}"
    edges = [0, 0, 1, 3, form.one, form.one + 3, form.largest, form.overflow, form.magnitude_mask]
    signs = [0, form.sign_bit]
    operands = [
        (random.choice(edges, size) | random.choice(signs, size)).astype(unsigned)
        for _ in inputs.names
    ]
    expected = by_fast(inputs, operands)
    spoiled = [
        expected,
        expected,
        expected + 1,
        expected - 5,
        expected ^ form.sign_bit,
        expected * 0,
    ]
    actual = np.choose(random.integers(len(spoiled), size=size), spoiled)

    other, reduced = differs(expected, actual, form), bearing_on(inputs, profile)
    at = suspects(inputs, operands, expected, other, reduced)
    with np.errstate(all="ignore"):
        chosen = [x[at] for x in operands]
        wrong, _ = unallowed(inputs, chosen, expected[at], actual[at], reduced)

    def is_violation(index):
        twice = [index, index]  # a lone element may skip the reciprocal
        reply, owed = (
            Outputs({"y": Words(form, (2,), x[twice].tobytes())}) for x in (actual, expected)
        )
        program = inputs.program([x[twice] for x in operands])
        return judge(program, reply, owed, profile).verdict is Verdict.VIOLATION

    assert 0 < wrong.sum() < size
    assert at[wrong].tolist() == list(filter(is_violation, range(size)))


def coarse_sigmoid(x):
    y = (1 / (1 + np.exp(-x.astype(np.float64)))).astype(np.float32)
    return np.where((y > 1e-30) & (y < 1), (y.view(np.int32) - 14).view(np.float32), y)


@pytest.mark.parametrize(
    ("profile", "verdict"),
    [(None, "allowed"), (Profile(ulps={("sigmoid", float32): 16}), "allowed"), (SPEC, "violation")],
)
def test_a_composite_may_have_the_errors_of_its_functions(profile, verdict):
    ops = {"sigmoid": coarse_sigmoid, "silu": lambda x: x * coarse_sigmoid(x)}
    inputs = chosen_inputs("silu", "float32", None, "1", "1.0001")
    backend = Adapter("coarse", dtypes=["float32"], ops=ops)
    assert swept(backend, inputs, profile, batch=2**10)["verdict"] == verdict


def test_the_report_holds_only_the_error_limits_that_bear_on_its_op():
    limits = {(op, float16): (ErrorLimit(ulps=8),) for op in ("exp", "log")}
    report = swept(Planted({ONE: E + 6}), EXP, Profile(error_limits=limits))
    assert (report["verdict"], list(report["profile"]["error_limits"])) == ("allowed", ["exp"])
