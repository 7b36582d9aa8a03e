"""One seed of the zoo. benchmarks/zoo.py runs all of it."""

import pytest

import gradlaw as gl
from gradlaw.backends.base import ask
from gradlaw.check.report import report_of
from gradlaw.laws.search.examiner import Examiner
from gradlaw.spec.verdicts import Verdict
from zoo.checks import clear, hunt, twins_profile
from zoo.correct import CORRECT
from zoo.engine import Engine, EngineAdapter
from zoo.faults import FAULTS

pytestmark = pytest.mark.slow


def failure_of(name):
    return hunt(FAULTS[name], "standard", seed=0).failed[0].failure


def test_the_twin_keeps_every_convention_of_the_spec():
    assert twins_profile().departures == {}


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught_on_a_case_that_its_twin_passes(name):
    program = failure_of(name).case.program
    faulty, twin = (
        Examiner(EngineAdapter(engine()), twins_profile()).hear(program).judgement.verdict
        for engine in (FAULTS[name].engine, Engine)
    )
    assert faulty is Verdict.VIOLATION
    assert twin.passes


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_backend_raises_no_alarm(name):
    outcome = clear(*CORRECT[name], "quick", seed=0, dtypes=[gl.float32, gl.bfloat16])
    report = report_of(outcome, name)
    assert report.passed, str(report)


@pytest.mark.parametrize("name", [name for name in CORRECT if name != "Engine"])
def test_each_correct_variant_really_gives_other_words_than_its_twin(name):
    from gradlaw.laws.generators import fixed_calls, palettes, sketch, sources

    engine, ops = CORRECT[name]
    calls = [call for op in ops for call in fixed_calls.long_calls(op, 67, [])]
    source = sources.FixedSource()
    programs = [
        sketch.one_call(call, gl.float32, source, [palettes.ordinary], palettes.ordinary)
        for call in calls
    ]
    variant, twin = EngineAdapter(engine()), EngineAdapter(Engine())
    assert any(ask(variant, program) != ask(twin, program) for program in programs)


@pytest.mark.parametrize(
    ("name", "threshold"),
    [("MaxLosesNanFrom4096Elements", 4095), ("SoftmaxNormalisesBlocksOf1024", 1024)],
)
def test_a_fault_that_needs_size_is_shrunk_to_its_threshold(name, threshold):
    failure = failure_of(name)
    assert failure.threshold == threshold
    assert max(x.size for x in failure.case.program.inputs.values()) == threshold + 1


@pytest.mark.parametrize(
    "name", ["NegSubtractsFromZero", "TimesZeroIsFolded", "ExpHasEighteenBits"]
)
def test_an_elementwise_fault_is_shrunk_to_one_element(name):
    program = failure_of(name).case.program
    assert [x.shape for x in program.inputs.values()] == [()]
    assert len(program.steps) == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("SumsInBfloat16", "matches a bfloat16 accumulator"),
        ("MatmulUsesTf32", "TF32"),
        ("PoolTieGoesToTheLastLane", 'tie_gradient = "last"'),
        ("SoftmaxGradientIsSlightlyLarge", "times 1.0001"),
    ],
)
def test_a_known_model_names_the_cause(name, cause):
    assert cause in failure_of(name).cause
