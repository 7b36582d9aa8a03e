"""`probe` finds each convention by experiment, and its model then accepts just that backend."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.check.api import request_for
from gradlaw.check.job import run_check
from gradlaw.files.profiles import load_profile, profile_text
from gradlaw.laws.search.probe import probe
from gradlaw.laws.search.summation import describe, summation_order
from gradlaw.laws.search.ulps import budget_for
from gradlaw.laws.search.witnesses import PROBING_ORDER
from gradlaw.spec.conventions import CONVENTIONS, PROGRAM
from gradlaw.spec.profile import SPEC, Scope
from gradlaw.workers.tasks import Workers
from zoo.correct import CORRECT
from zoo.engine import Engine, EngineAdapter, Var, wide
from zoo.faults import FAULTS, changed

pytestmark = pytest.mark.slow


class SplitsTies(Engine):
    def maximum(self, a, b):
        a, b = self.aligned(a, b)
        y, tie = super().maximum(a, b), a.value == b.value
        halves = Var(np.where(tie, 0.5, 1).astype(a.dtype))
        right = self.beats(a.value, b.value)
        return Var(
            y.value,
            (a, lambda g: self.only(~right, self.mul(g, halves))),
            (b, lambda g: self.only(right | tie, self.mul(g, halves))),
        )


class AbsHasSlopeOne(Engine):
    def abs(self, x):
        return Var(np.abs(x.value), (x, lambda g: self.choose(x.value < 0, self.neg(g), g)))


class KeepsLiteralsWide(Engine):
    def mul(self, a, b):
        y = super().mul(a, b)
        left, right = (np.float32(x) if isinstance(x, float) else wide(x.value) for x in (a, b))
        return changed(y, left * right)


class MeanMultiplies(Engine):
    def mean(self, x):
        return self.widened(
            x, lambda x: self.mul(self.sum(x), self.div(1.0, Var(x.dtype.type(x.value.size))))
        )


class Contracts(Engine):
    """A product is added before it is rounded."""

    def mul(self, a, b):
        a, b = self.aligned(a, b)
        y = super().mul(a, b)
        y.unrounded = a.value.astype(np.float64) * b.value
        return y

    def add(self, a, b):
        y = super().add(a, b)
        fuses = hasattr(a, "unrounded") and isinstance(b, Var)
        return changed(y, a.unrounded + b.value) if fuses else y


class Winograd(Engine):
    """F(2, 3) along the width, with its points at 0, 1 and -1/3, which round."""

    def conv2d(self, x, weight, stride, padding, dilation):
        y = super().conv2d(x, weight, stride, padding, dilation)
        if (
            weight.shape[3] != 3
            or (stride, dilation) != (1, 1)
            or y.shape[3] % 2
            or not y.value.size
        ):
            return y
        points = np.array([0, 1, -1 / 3])
        sample = lambda n: np.vstack([points[:, None] ** np.arange(n), np.eye(n)[-1]])  # noqa: E731
        out, filters, data = (
            m.astype(x.dtype) for m in (sample(2), sample(3), np.linalg.inv(sample(4)))
        )
        image = self.padded(x, padding).value
        tiles = np.lib.stride_tricks.sliding_window_view(image, (weight.shape[2], 4), (2, 3))
        mixed = np.einsum(
            "nchwrp,fcrp->nfhwp", tiles[:, :, :, ::2] @ data, weight.value @ filters.T
        )
        return changed(y, (mixed @ out).reshape(y.shape))


def engine_of(name):
    return FAULTS[name].engine


CHOICES = [
    (SplitsTies, "maximum", "float32", "tie_gradient", "split"),
    (engine_of("PoolTieGoesToTheLastLane"), "max_pool", "float32", "tie_gradient", "last"),
    (AbsHasSlopeOne, "abs", "float32", "abs_slope", "one"),
    (engine_of("GradientsAreMasked"), "relu", "float32", "selection", "mask"),
    (engine_of("SumStartsFromTheFirstTerm"), "sum", "float32", "zero_sum", "first-term"),
    (
        engine_of("ReflectedDivisionUsesAReciprocal"),
        "div",
        "float32",
        "literal_dividend",
        "reciprocal",
    ),
    (KeepsLiteralsWide, "mul", "bfloat16", "literal", "float32"),
    (MeanMultiplies, "mean", "float32", "mean", "reciprocal"),
    (engine_of("CastRoundsTwice"), "cast", "bfloat16", "cast_rounding", "twice"),
    (engine_of("SumsInBfloat16"), "sum_along", "bfloat16", "accumulator", "narrow"),
    (Winograd, "conv2d", "float32", "convolution", "winograd"),
    (Contracts, PROGRAM, "float32", "intermediates", "contracted"),
]


def quietly(*progress):
    pass


@pytest.mark.parametrize(("engine", "op", "dtype", "convention", "value"), CHOICES)
def test_a_convention_is_found_and_is_then_no_violation(engine, op, dtype, convention, value):
    ops = ["add", "mul"] if op == PROGRAM else [op]
    dtypes = [dtype, "float64"] if op == "cast" else [dtype]
    request = request_for(ops, dtypes, (), "quick", 0, None, fail_fast=False)
    outcome = run_check(Workers(EngineAdapter(engine())), request, quietly)
    assert outcome.profile.departures[Scope(convention, op, getattr(gl, dtype))] == value
    assert all("gross" in result.failure.fault.message for result in outcome.failed)
    assert bool(outcome.failed) <= (value == "narrow")


@pytest.mark.parametrize(("engine", "op", "dtype", "convention", "value"), CHOICES)
def test_the_spec_profile_does_not_allow_it(engine, op, dtype, convention, value):
    ops = ["add", "mul"] if op == PROGRAM else [op]
    request = request_for(
        ops, ["float64" if op == "cast" else dtype], (), "standard", 0, SPEC, fail_fast=True
    )
    assert run_check(Workers(EngineAdapter(engine())), request, quietly).failed


@pytest.mark.parametrize(
    "name",
    [
        "TieFeedsBothOperands",
        "TieRuleChangesWithSize",
        "MaxLosesNanFrom4096Elements",
        "MaximumIgnoresNan",
        "SumToSizeAlwaysAdds",
        "TimesZeroIsFolded",
        "ExpHasEighteenBits",
        "LargeProductsUseTf32",
    ],
)
def test_a_fault_is_never_taken_for_a_convention(name):
    fault = FAULTS[name]
    backend = EngineAdapter(fault.engine())
    assert not gl.check(backend, ops=[fault.op], dtypes=[fault.dtype], fail_fast=True).passed


def test_a_declared_split_is_owed():
    profile = SPEC.changed({Scope("tie_gradient", "maximum", gl.float32): "split"})
    request = request_for(
        ["maximum"], ["float32"], ["maximum.ties"], "quick", 0, profile, fail_fast=True
    )
    (failed,) = run_check(Workers(EngineAdapter(Engine())), request, quietly).failed
    assert "though the profile says otherwise" in failed.failure.cause


def test_every_convention_has_a_witness():
    assert sorted([*PROBING_ORDER, "tf32", "matrix_unit"]) == sorted(CONVENTIONS)


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("Engine", "left to right"),
        ("RightToLeft", "right to left"),
        ("Pairwise", "pairwise"),
        ("EightLanes", "8 lanes"),
        ("WiderAccumulator", "left to right"),
        ("PositiveTermsFirst", "no fixed tree of additions"),
    ],
)
def test_the_order_of_summation_is_recovered(name, order):
    assert summation_order(EngineAdapter(CORRECT[name][0]()), gl.float32) == order


def test_an_order_with_no_name_is_given_as_its_tree():
    assert describe((((0, 3), 1), 2), 4) == "the tree (((0+3)+1)+2)"


@pytest.mark.parametrize(
    ("op", "dtype", "measured", "budget"),
    [
        ("exp", gl.float32, 0, 1),
        ("exp", gl.float32, 1, 2),
        ("exp", gl.float32, 4, 8),
        ("exp", gl.float32, 61, 16),
        ("exp", gl.float8_e5m2, 1, 1),
        ("sqrt", gl.float32, 0, 0),
        ("sqrt", gl.float32, 1, 2),
    ],
)
def test_a_budget_is_the_first_rung_strictly_above(op, dtype, measured, budget):
    assert budget_for(op, dtype, measured) == budget


def test_a_written_profile_reads_back_the_same(tmp_path):
    class Departing(SplitsTies, KeepsLiteralsWide, CORRECT["ThreeUlpsOff"][0]):
        pass

    workers = Workers(EngineAdapter(Departing()))
    findings = probe(workers, ["maximum", "mul", "exp"], workers.greeting.dtypes, quietly)
    path = tmp_path / "profile.toml"
    path.write_text(profile_text(findings.profile, findings.measured, workers.greeting.dtypes))
    assert findings.measured_ulps["exp", gl.float32] == 3
    read, listed = load_profile(str(path)), workers.greeting.dtypes
    assert read.ulps == findings.profile.ulps
    assert (
        {s: v for s, v in read.departures.items() if s.dtype in listed} == findings.departures != {}
    )


def test_a_narrow_accumulator_in_a_pool_is_found():
    report = gl.check("jax", ops="avg_pool", dtypes="bfloat16", laws="op.tangent", budget="quick")
    assert report.passed, report
    assert "narrow" in str(report.to_json()["profile"]["conventions"]["accumulator"]["avg_pool"])
