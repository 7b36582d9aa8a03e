"""The enclosures hold the spec's own words, and are no wider than the spec says."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import to_array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import numbers_of
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call, draw_call
from gradlaw.laws.generators.operands import variant
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.replies import judge
from gradlaw.laws.judge.steps import Walk
from gradlaw.spec.cases import Outputs
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS, float16
from gradlaw.spec.profile import SPEC, Scope
from gradlaw.spec.program import Program, Step
from gradlaw.spec.verdicts import Verdict

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("op", FORWARD_OPS)
@np.errstate(all="ignore")
def test_the_specs_words_lie_inside_unless_in_doubt(op):
    source, formats = FixedSource(op), list(FORMATS.values())
    for dtype in formats:
        for palette in palettes.PALETTES:
            cotangent = source.choice((palette, palettes.ordinary, palettes.specials))
            plain = draw_call(op, source, formats)
            valid = (source.one_in(2) and variant(plain, source.integer(0, 23))) or plain
            program = one_call(valid, dtype, source, [palette], cotangent)
            values = answer(program, FAST).values
            for step, allowed in Walk(program, values, SPEC).allowed():
                inside = allowed.holds(numbers_of(values[step.out])) | allowed.doubt
                assert inside.all(), f"{step.out} of\n{program}"


def verdict_on(program, change, name="y"):
    expected = answer(program, FAST)
    changed = np.asarray(change(to_array(expected.values[name]).copy()))
    return judge(
        program, Outputs({**expected.values, name: to_words(changed)}), expected, SPEC
    ).verdict


def program_of(valid, palette, cotangent=None):
    return one_call(valid, gl.float32, FixedSource(), [palette], cotangent)


def moved_by(ulps):
    return lambda y: (y.view(np.int32) + np.int32(ulps)).view(np.float32)


@pytest.mark.parametrize("length", [5, 4097, 2**20 + 1])
def test_an_order_proof_sum_has_one_word_at_any_length(length):
    program = program_of(call("sum", (length,)), palettes.counting)
    assert verdict_on(program, moved_by(1)) is Verdict.VIOLATION


def test_a_general_sum_is_allowed_its_bound_and_no_more():
    program = program_of(call("sum", (100,)), palettes.positive)
    assert verdict_on(program, lambda y: y * np.float32(1 + 90 * 2**-24)) is Verdict.ALLOWED
    assert verdict_on(program, lambda y: y * np.float32(1 + 120 * 2**-24)) is Verdict.VIOLATION


@pytest.mark.parametrize(("op", "budget"), [("exp", 4), ("tanh", 4), ("sqrt", 0)])
def test_a_function_is_allowed_its_budget_and_no_more(op, budget):
    program = program_of(call(op, (50,)), palettes.positive)
    assert verdict_on(program, moved_by(-budget)).passes
    assert verdict_on(program, moved_by(budget + 1)) is Verdict.VIOLATION


def test_a_common_offset_does_not_loosen_log_softmax():
    program = program_of(call("log_softmax", (5,), axis=0), palettes.offset)
    assert verdict_on(program, lambda y: y + np.float32(1e-5)) is Verdict.VIOLATION


def test_outside_the_stated_range_a_miss_is_inconclusive_and_not_a_pass():
    program = program_of(call("div", (9,), (9,)), palettes.huge, palettes.ordinary)
    assert verdict_on(program, lambda d: d + np.float32(1), "d2") is Verdict.INCONCLUSIVE


def test_a_product_with_a_wide_reciprocal_may_round_twice():
    x = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    program = Program({"x": to_words(x)}, (Step("y", "div", ("x", 82.0)),), ("y",))
    y = (x.astype(np.float32) * (np.float32(1) / 82)).astype(np.float16)
    profile = SPEC.changed({Scope("literal_divisor", "div", float16): "wide-reciprocal"})
    assert judge(
        program, Outputs({"y": to_words(y)}), answer(program, FAST), profile
    ).verdict.passes
