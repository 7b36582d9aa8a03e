"""Masks, indices and integers are right or wrong, and unsure only where their operands are."""

from dataclasses import replace

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast.arrays import to_array, to_words
from gradlaw.laws.judge.signs import sign_of
from gradlaw.laws.search import crops
from gradlaw.spec.program import Program, Step
from gradlaw.spec.symptoms import Harm, Kind
from gradlaw.spec.verdicts import Verdict
from replies_by_hand import judgement_on, program_of, under, verdict_on

F32 = np.float32
BEYOND_FLOAT64 = np.array([2**53 + 1, 2**53])


@pytest.mark.parametrize(
    ("program", "wrong"),
    [
        (program_of("add", BEYOND_FLOAT64, np.array([0, 0])), [2**53, 2**53]),
        (program_of("greater", BEYOND_FLOAT64, BEYOND_FLOAT64[::-1]), [False, False]),
        (program_of("argmin_along", BEYOND_FLOAT64, axis=0), 0),
        (program_of("sort", BEYOND_FLOAT64, axis=0), BEYOND_FLOAT64),
        (program_of("take", BEYOND_FLOAT64, np.array([-2]), axis=0), [2**53]),
        (program_of("cast", np.array([2**60 + 2**36 + 1]), dtype="float32"), [2.0**60]),
        (program_of("argsort", F32([0.0, -0.0, 1]), axis=0), [1, 0, 2]),
        (program_of("less_equal", F32([np.nan]), F32([1])), [True]),
    ],
    ids=lambda x: x.steps[0].op if isinstance(x, Program) else "",
)
def test_one_word_is_right(program, wrong):
    assert verdict_on(program, y=np.array(wrong)) is Verdict.VIOLATION


def test_an_index_that_is_off_by_one_is_no_slight_error():
    program = program_of("argmax_along", F32([1, 3, 2]), axis=0)
    symptom = sign_of(program, program.inputs, judgement_on(program, y=2).fault).symptom
    assert (symptom.dtype, symptom.kind, symptom.harm) == (gl.float32, Kind.DISCRETE, Harm.VALUE)


def test_a_mask_is_unsure_only_where_a_hidden_value_is():
    steps = (Step("e", "exp", ("x",)), Step("y", "less", ("e", float(np.exp(F32(1))))))
    program = Program({"x": to_words(F32([1, 0]))}, steps, ("y",))
    assert all(verdict_on(program, y=[first, True]).passes for first in (False, True))
    assert verdict_on(program, y=[False, False]) is Verdict.VIOLATION


def test_a_row_is_ranked_with_its_subnormals_kept_or_flushed_and_in_no_other_way():
    program = program_of("argsort", F32([3e-40, 2e-40, 1e-40, -1]), axis=0)
    flushing = under("argsort", subnormals="flushed")
    assert verdict_on(program, flushing, y=[3, 0, 1, 2]) is Verdict.ALLOWED
    assert verdict_on(program, flushing, y=[3, 1, 0, 2]) is Verdict.VIOLATION
    assert verdict_on(program, y=[3, 0, 1, 2]) is Verdict.VIOLATION


def test_any_duplicate_may_win_but_no_blend_of_them():
    program = program_of("put_at", F32([0, 0]), np.array([1, 1, 1]), F32([1, 4, 9]), axis=0)
    racing = under("put_at", duplicate_index="any")
    assert verdict_on(program, racing, y=[0, 4]) is Verdict.ALLOWED
    assert verdict_on(program, racing, y=[0, 5]) is Verdict.VIOLATION


def test_a_wrong_index_has_the_blame_though_a_later_step_reads_it():
    steps = (Step("i", "argsort", ("x",), {"axis": 0}), Step("y", "take", ("x", "i"), {"axis": 0}))
    program = Program({"x": to_words(F32([2, 1]))}, steps, ("i", "y"))
    assert [x.name for x in judgement_on(program, i=[1, 7], y=[1, 0]).faults] == ["i"]


def test_a_cropped_case_keeps_its_indices_inside():
    program = program_of("take", np.arange(9, dtype=F32), np.array([8, -9]), axis=0)
    cropped = crops.cropped(program, crops.Cut(9, None), 0, 3)
    assert to_array(cropped.inputs["x2"]).tolist() == [2, -3]


def test_a_case_is_tried_without_each_optional_operand():
    program = program_of("layer_norm", *np.ones((3, 4), F32), eps=0.1)
    smaller = crops.with_fewer_operands(replace(program, outputs=("y",)))
    assert [(x.steps[0].declaration.given, list(x.inputs)) for x in smaller] == [
        ((), ["x"]),
        (("bias",), ["x", "x3"]),
        (("weight",), ["x", "x2"]),
    ]


@pytest.mark.parametrize(
    ("gradient", "verdict"),
    [
        ([0, 3, 5], Verdict.ALLOWED),
        ([3, 0, 5], Verdict.ALLOWED),
        ([3, 3, 5], Verdict.ALLOWED),
        ([0, 6, 5], Verdict.VIOLATION),
        ([0, 3, 0], Verdict.VIOLATION),
    ],
)
def test_a_racing_update_gets_at_most_its_cotangent(gradient, verdict):
    inputs = {"x": F32([0, 0]), "i": np.array([1, 1, 0]), "u": F32([1, 4, 9]), "g": F32([5, 3])}
    steps = (Step("y", "put_at", ("x", "i", "u"), {"axis": 0}), Step("d", "grad", ("y", "g", "u")))
    program = Program({name: to_words(x) for name, x in inputs.items()}, steps, ("y", "d"))
    racing = under("put_at", duplicate_index="any")
    assert verdict_on(program, racing, y=[9, 1], d=gradient) is verdict
