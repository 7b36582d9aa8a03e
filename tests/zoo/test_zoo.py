"""One seed of the zoo. benchmarks/zoo.py runs all of it."""

import pytest

import gradlaw as gl
from gradlaw.backends.base import ask
from gradlaw.check.replays import Subject
from gradlaw.check.report import report_of
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.search.examiner import Examiner
from gradlaw.spec.profile import SPEC
from zoo.checks import clear, grade, hunt, twin_of, unshrunk
from zoo.correct import CORRECT
from zoo.engine import Engine, EngineAdapter
from zoo.extended.library import Extended
from zoo.faults import FAULTS, SLIGHT

pytestmark = pytest.mark.slow


def failure_of(name):
    return hunt(FAULTS[name], "standard", seed=0).failed[0].failure


# Each of these is a choice that some library makes on purpose.
CONVENTIONS = {
    "ABlindQueryAveragesTheValues": "note",
    "SumStartsFromTheFirstTerm": "note",
    "GradientsStartFromZeros": "note",
    "PoolTieGoesToTheLastLane": "note",
    "ReluPassesTheGradientAtZero": "note",
    "GradientsAreMasked": "note",
    "ReflectedDivisionUsesAReciprocal": "warning",
    "CastRoundsTwice": "warning",
    "MatmulUsesTf32": "warning",
    "MeanRoundsItsSumFirst": "warning",
    "SqrtGoesByWayOfItsReciprocal": "warning",
    "NormSquaresWithoutScaling": "warning",
    "NormGradientDividesByZero": "note",
    "HalfGeluTakesTheTanhForm": "warning",
}
# To save time, these get only the law that catches them, which sends the same cases by itself.
LAWS = {
    "ABlindQueryAveragesTheValues": "op.value",
    "NormSquaresWithoutScaling": "op.value",
    "NormGradientDividesByZero": "op.gradient",
    "HalfGeluTakesTheTanhForm": "op.value",
    "IndicesAreStoredAsFloat32": "index.far",
    "ChannelsLastGroupsAreInterleaved": "op.layouts",
    "OnlineLossFailsOnAMaskedFirstWarp": "op.layouts",
    "WideWhereTilesAColumnMask": "op.layouts",
    "AMaskedFirstBlockOfKeysGivesNan": "op.sizes",
    "OnlineAttentionRescalesOnlyItsTotal": "op.sizes",
    "ScaleComesFromThePaddedDepth": "op.sizes",
    "CausalLoopStopsOneBlockEarly": "op.sizes",
}


@pytest.mark.parametrize("name", [*FAULTS, *SLIGHT])
def test_the_fault_is_caught_on_a_case_that_its_twin_passes(name):
    fault = (FAULTS | SLIGHT)[name]
    with unshrunk():
        outcome = hunt(fault, "standard", seed=0, laws=LAWS.get(name, ()))
    assert grade(outcome) == CONVENTIONS.get(name, "violation")
    for result in outcome.failed:
        twin = Examiner(EngineAdapter(twin_of(fault.engine)()), SPEC)
        measure = (
            Measure.SIZE | Measure.GAIN
            if result.failure.fault.aspect.is_measured
            else Measure.NOTHING
        )
        assert twin.hear(result.failure.case.program, measure).judgement.verdict.passes


@pytest.mark.parametrize("name", [name for name in CORRECT if name != "Extended"])
def test_a_correct_backend_raises_no_alarm(name):
    """Of a variant of `Extended`, only the first op is checked here, in one format."""
    (engine, ops), dtypes = CORRECT[name], [gl.float32, gl.bfloat16]
    if twin_of(engine) is Extended:
        ops, dtypes = ops[:1], [gl.bfloat16 if name == "FlashAttention" else gl.float32]
    outcome = clear(engine, ops, "quick", seed=0, dtypes=dtypes)
    report = report_of(outcome, Subject(name, outcome.request))
    assert report.passed, str(report)


@pytest.mark.parametrize("name", ["WinogradConvolution", "FftConvolution", "DivisionByAReciprocal"])
def test_one_that_needs_a_convention_gets_a_warning_at_the_standard_budget(name):
    engine, ops = CORRECT[name]
    assert grade(clear(engine, ops[:1], "standard", seed=0, dtypes=[gl.float32])) == "warning"


@pytest.mark.parametrize(
    "name",
    sorted(CORRECT.keys() - {"Engine", "Extended", "WinogradConvolution", "FftConvolution"}),
)
def test_each_correct_variant_really_gives_other_words_than_its_twin(name):
    from gradlaw.laws.generators import fixed_calls, operands, palettes, sketch, sources

    engine, ops = CORRECT[name]
    calls = [call for op in ops for call in fixed_calls.long_calls(op, 67, [])]
    if is_extended := twin_of(engine) is Extended:
        calls += [operands.variant(call, turn) or call for call in calls for turn in range(4)]
    source = sources.FixedSource()
    programs = [
        sketch.one_call(call, gl.float32, source, [palettes.ordinary], palettes.ordinary)
        for call in calls
    ]
    variant, twin = EngineAdapter(engine()), EngineAdapter(Extended() if is_extended else Engine())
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
        ("LargeProductsUseTf32", 'matches the convention tf32 = "rounded"'),
    ],
)
def test_a_known_model_names_the_cause(name, cause):
    assert cause in failure_of(name).cause


@pytest.mark.parametrize(
    ("neg", "cause"),
    [
        (lambda x: -x * x.dtype.type(1.0001), "matches the right result times 1.0001"),
        (lambda x: -x * x.dtype.type(1.0001) + x.dtype.type(1e-6), None),
    ],
)
def test_a_factor_is_named_only_if_it_gives_the_very_words(neg, cause):
    backend = gl.Adapter("scaled", dtypes=["float32"], ops={"neg": neg})
    (finding,) = gl.check(backend, laws="op.value", budget="quick").to_json()["findings"]
    assert finding["smallest"]["failure"].get("cause") == cause


def test_an_undeclared_convention_is_named_as_the_cause():
    backend = EngineAdapter(FAULTS["PoolTieGoesToTheLastLane"].engine())
    report = gl.check(backend, ops="max_pool", dtypes="f32", profile="spec", fail_fast=True)
    assert 'tie_gradient = "last"' in str(report)


@pytest.mark.parametrize(
    ("name", "op"), [("WinogradConvolution", "conv2d"), ("DivisionByAReciprocal", "div")]
)
@pytest.mark.parametrize("seed", [1, 6])
def test_a_convention_is_found_in_bfloat16_too(name, op, seed):
    backend = EngineAdapter(CORRECT[name][0]())
    assert gl.check(backend, ops=op, dtypes="bf16", laws="op.gradient", seed=seed).passed


def test_a_result_that_a_convention_leaves_open_is_not_measured():
    backend = EngineAdapter(FAULTS["ABlindQueryAveragesTheValues"].engine())
    assert gl.check(backend, ops="attention", dtypes="f32", laws="op.sizes").passed
