"""Every law rejects a planted fault.

The judge would catch a wrong kernel under any law. So here the faulty backend is also made the
oracle, wherever a law has a claim of its own: then only that claim can catch it.
"""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.backends.builtin import Implementation
from gradlaw.fast import pooling, products, units
from gradlaw.fast.blocks import blocks
from gradlaw.fast.kernels import FAST, FastKernels
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.search.budgets import BUDGETS
from gradlaw.laws.search.counterexamples import check_law
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.setting import Setting
from gradlaw.reference import functions
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec import shapes, traits
from gradlaw.spec.cases import Outputs, Refused
from gradlaw.spec.errors import IncompatibleBroadcast
from gradlaw.spec.ops import (
    OPS,
    broadcasting,
    convolutions,
    images,
    masks,
    narrow,
    softmaxes,
    unfold,
)
from gradlaw.spec.profile import EXACT
from gradlaw.spec.rounding import word_of
from gradlaw.spec.shapes import resolve_axis
from gradlaw.spec.units import Unit
from gradlaw.spec.verdicts import Aspect, Judgement, Verdict
from gradlaw.spec.words import Words
from zoo.engine import EngineAdapter
from zoo.faults import FAULTS


class Garbling(FastKernels):
    """Every result is some other small positive integers."""

    def __init__(self):
        self.calls = itertools.count()

    def run(self, op, operands):
        result = super().run(op, operands)
        return (
            np.random.default_rng(next(self.calls))
            .integers(1, 9, result.shape)
            .astype(result.dtype)
        )


class OwnOracle(Examiner):
    def hear(self, program, measure=None):
        reply = self.backend.answer(program)
        return Hearing(program, reply, reply, Judgement(Verdict.EXACT))


class Zeroing(Implementation):
    """Every output is zeros, the inputs included."""

    def answer(self, program):
        reply = super().answer(program)
        if isinstance(reply, Refused):
            return reply
        zeros = {n: Words(x.dtype, x.shape, bytes(len(x.buffer))) for n, x in reply.values.items()}
        return Outputs(zeros)


class Accepting(Implementation):
    def answer(self, program):
        return Outputs({})


def checked(name, examiner, op=None):
    law, backend = LAWS[name], examiner.backend
    dtype = gl.float32 if gl.float32 in law.formats else law.formats[0]
    budget = replace(BUDGETS["standard"].fitted(backend, dtype), repeats=2, top=7)
    return check_law(
        law, Setting(examiner, budget, 0, op or law.ops[0], dtype, backend.greeting.ops)
    )


JUDGED_ALONE = [
    name
    for name, law in LAWS.items()
    if name.startswith(
        (
            "op.",
            "program.",
            "logits.",
            "cast.kinds",
            "cast.storage",
            "mma.value",
            "blocks.quantize",
            "blocks.dequantize",
        )
    )
    and not law.of_the_spec
]
MYTHS = [name for name, law in LAWS.items() if law.is_myth]
OF_THE_RULES = [name for name in LAWS if name.startswith("derivative.")]
OF_ERRORS = ["reduce_to.errors", "op.errors"]
# Garbling tells nothing of these, so each has a fault of its own below.
UNMOVED = ["sum_to_size.retains", "cross_entropy.ignores", "index.far", "product.kept"]
SET_APART = [*JUDGED_ALONE, *MYTHS, *OF_THE_RULES, *OF_ERRORS, *UNMOVED]


@pytest.mark.parametrize("name", [name for name in LAWS if name not in SET_APART])
def test_a_laws_own_claim_rejects_garbled_kernels(name):
    result = checked(name, OwnOracle(Implementation(Garbling()), EXACT))
    assert result.failure.fault.aspect is Aspect.CLAIM


@pytest.mark.parametrize("name", JUDGED_ALONE)
def test_a_law_that_only_asks_the_judge_rejects_a_fault(name):
    backend = Accepting(FastKernels()) if name == "op.refusals" else Implementation(Garbling())
    assert checked(name, Examiner(backend, EXACT)).verdict is Verdict.VIOLATION


def test_a_changed_input_is_rejected():
    result = checked("sum_to_size.retains", OwnOracle(Zeroing(FastKernels()), EXACT))
    assert result.failure.fault.aspect is Aspect.CLAIM


class ByFloatIndices(FastKernels):
    def take(self, x, indices, axis):
        return super().take(x, indices.astype(np.float16).astype(np.int64), axis)


def test_a_rounded_index_is_rejected():
    result = checked("index.far", Examiner(Implementation(ByFloatIndices()), EXACT))
    assert result.verdict is Verdict.VIOLATION


class OnAPoorUnit(FastKernels):
    def matmul(self, a, b):
        return units.by_unit(Unit(4, 22), a, b, np.zeros((len(a), b.shape[1]), np.float32))


def test_a_unit_of_22_bits_is_rejected():
    result = checked("product.kept", OwnOracle(Implementation(OnAPoorUnit()), EXACT), "matmul")
    assert result.failure.fault.aspect is Aspect.CLAIM


def test_the_wrong_error_is_rejected(monkeypatch):
    monkeypatch.setattr(broadcasting, "NotReducible", IncompatibleBroadcast)
    result = checked("reduce_to.errors", Examiner(Implementation(FastKernels()), EXACT))
    assert "not NotReducible" in result.failure.fault.message


def any_extent(self, shape):
    return shape[: self.axis] + shape[self.axis + 1 :]


def rank_as_an_axis(axis, rank):
    return resolve_axis(min(axis, rank - 1), rank)


def one_short_of_the_end(axis, rank):
    return max(axis + rank - 1, 0) if axis < 0 else resolve_axis(axis, rank)


def undilated(x, **window):
    """As many windows as there should be, of neighbouring lanes."""
    count = unfold(x, **window).shape[window["axis"]]
    return narrow(unfold(x, **window | {"dilation": 1}), window["axis"], 0, count)


def from_the_start(x, axis, start, length):
    return narrow(x, axis, 0, length)


def at_the_far_end(x, axis, start, extent):
    return gl.pad(x, axis, 0, extent)


def by_a_product(mask, x, zero):
    return gl.cast(mask, x.dtype) * x


def in_one_pass(op, x):
    return gl.mean_along(x * x, op.axis) - gl.mean_along(x, op.axis) ** 2


def unscaled(op, x):
    return gl.sqrt(gl.sum_along(x * x, op.axis))


def rounded_by_way_of_32_bits(dtype, approximate):
    return word_of(dtype, Fraction(round(approximate(64) * 2**32), 2**32))


def without_the_last_block(shape, limit):
    every = list(blocks(shape, limit))
    return every[:-1] or every


@pytest.mark.parametrize(
    ("name", "op", "owner", "attribute", "fault"),
    [
        ("op.errors", "squeeze", OPS["squeeze"], "result_shape", any_extent),
        ("op.errors", "softmax", traits, "resolve_axis", rank_as_an_axis),
        ("op.errors", "gather", shapes, "BadIndex", gl.BadExtent),
        ("op.errors", "max_pool", OPS["max_pool"], "every_window_has_a_lane", lambda *_: True),
        ("axis.negative", "softmax", traits, "resolve_axis", one_short_of_the_end),
        ("max_pool.lanes", "max_pool", images, "unfold", undilated),
        ("conv2d.products", "conv2d", convolutions, "unfold", undilated),
        ("conv2d.products", "conv1d", convolutions, "unfold", undilated),
        ("conv2d.products", "conv2d", convolutions, "_with_bias", lambda y, bias: y),
        ("conv2d.products", "conv_transpose2d", convolutions, "narrow", from_the_start),
        ("conv2d.adjoint", "conv2d", convolutions, "narrow", from_the_start),
        ("avg_pool.lanes", "avg_pool", images, "pad", at_the_far_end),
        ("gradient.transposes", "cumsum", OPS["cumsum"], "backward", lambda op, g, *_: op(g)),
        ("mask.hides", "tril", masks, "where", by_a_product),
        ("cross_entropy.ignores", "cross_entropy", softmaxes, "where", by_a_product),
        ("variance_along.shift", "variance_along", OPS["variance_along"], "formula", in_one_pass),
        ("norm_along.scale", "norm_along", OPS["norm_along"], "formula", unscaled),
        ("op.methods", "matmul", products, "blocks", without_the_last_block),
    ],
)
def test_a_law_rejects_a_fault_on_which_both_implementations_agree(
    name, op, owner, attribute, fault, monkeypatch
):
    monkeypatch.setattr(owner, attribute, fault)
    result = checked(name, Examiner(Implementation(FastKernels()), EXACT), op)
    assert result.failure.fault.aspect is Aspect.CLAIM


class WithinBounds(Examiner):
    """Whatever the backend gives is let pass, as if it only rounded differently."""

    def hear(self, program, measure=None):
        return Hearing(program, self.backend.answer(program), None, Judgement(Verdict.ALLOWED))


def attention_that_hides_by(weigh):
    def formula(op, q, k, v, mask=None):
        scores = op.__class__().scores(q, k)
        return weigh(scores, op.scores(q, k, mask) > -np.inf) @ v

    return formula


def selected(scores, seen):
    return gl.softmax(gl.where(seen, scores, -np.inf), -1)


def with_a_large_penalty(scores, seen):
    return gl.softmax(gl.where(seen, scores, scores - 1e9), -1)


def after_the_softmax(scores, seen):
    return gl.where(seen, gl.softmax(scores, -1), 0)


def with_a_floor(scores, seen):
    return gl.maximum(selected(scores, seen), 1e-30)


def forward_only(scores, seen):
    leak = gl.where(seen, 0, scores) * 2.0**-80
    return selected(scores, seen) + (leak - OPS["detach"]()(leak))


@pytest.mark.parametrize("name", ["attention.causal", "attention.masked"])
@pytest.mark.parametrize(
    ("weigh", "said"),
    [
        (selected, None),
        (with_a_large_penalty, "A hidden row of v reaches the result."),
        (with_a_floor, "A hidden row of v reaches the result."),
        (after_the_softmax, "A hidden key takes weight from those that are seen."),
        (forward_only, "A hidden key gets a gradient."),
    ],
)
def test_a_leak_is_rejected_where_the_words_are_not_the_specs(name, weigh, said, monkeypatch):
    monkeypatch.setattr(OPS["attention"], "formula", attention_that_hides_by(weigh))
    result = checked(name, WithinBounds(Implementation(FastKernels()), EXACT))
    assert (result.failure and result.failure.fault.message) == said


class LastOfEquals(FastKernels):
    def argsort(self, x, axis):
        return x.shape[axis] - 1 - super().argsort(np.flip(x, axis), axis)

    def argmax_along(self, x, axis):
        return np.asarray(x.shape[axis] - 1 - super().argmax_along(np.flip(x, axis), axis))


@pytest.mark.parametrize("name", ["argsort.stable", "argmax_along.picks"])
def test_ties_in_the_wrong_order_are_rejected(name):
    result = checked(name, OwnOracle(Implementation(LastOfEquals()), EXACT))
    assert result.failure.fault.aspect is Aspect.CLAIM


def test_a_sort_that_differs_from_argsort_among_ties_is_rejected(monkeypatch):
    compose = OPS["sort"].compose
    monkeypatch.setattr(OPS["sort"], "compose", lambda op, x: compose(op, gl.flip(x, op.axis)))
    result = checked("sort.permutes", OwnOracle(Implementation(FastKernels()), EXACT))
    assert result.failure.fault.aspect is Aspect.CLAIM


def test_rounding_twice_is_rejected_near_a_tie(monkeypatch):
    monkeypatch.setattr(functions, "_decide", rounded_by_way_of_32_bits)
    result = checked("function.near_ties", OwnOracle(Implementation(REFERENCE), EXACT), "exp")
    assert "not nearest" in result.failure.fault.message


def test_a_fusion_whose_ties_go_to_the_last_lane_is_rejected(monkeypatch):
    def last_maximal(lanes, maximal=pooling._maximal):
        marks = maximal(lanes)
        return marks & (marks[:, ::-1].cumsum(axis=1)[:, ::-1] == 1)

    monkeypatch.setattr(pooling, "_maximal", last_maximal)
    result = checked("composite.fusion", OwnOracle(Implementation(FAST), EXACT), "max_pool")
    assert result.failure.fault.aspect is Aspect.CLAIM


@pytest.mark.parametrize("name", MYTHS)
def test_a_myth_with_no_counterexample_is_a_failure(name):
    result = checked(name, OwnOracle(Zeroing(FastKernels()), EXACT))
    assert "no counterexample" in result.failure.fault.message


def with_a_detached_result(self, cotangent, saved, position):
    """The right first derivative, with a wrong derivative of its own."""
    return cotangent * OPS["detach"]()(saved.output)


def slightly_large(self, cotangent, saved, position):
    return cotangent * saved.output * (1 + 2.0**-50)


def one_side_detached(self, cotangent, saved, position):
    a, b = saved.operands
    return cotangent * OPS["detach"]()(b) if position == 0 else cotangent * a


@pytest.mark.parametrize(
    ("name", "op", "rule"),
    [
        ("derivative.first", "exp", slightly_large),
        ("derivative.second", "exp", with_a_detached_result),
        ("derivative.symmetric", "mul", one_side_detached),
    ],
)
def test_the_oracle_rejects_a_wrong_rule_that_both_implementations_share(
    name, op, rule, monkeypatch
):
    monkeypatch.setattr(OPS[op], "backward", rule)
    result = checked(name, Examiner(Implementation(FastKernels()), EXACT), op)
    assert result.failure.fault.aspect is Aspect.CLAIM


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ("SumToSizeAlwaysAdds", "sum_to_size.identity"),
        ("SumToSizeAcceptsALargerShape", "sum_to_size.reduces"),
        ("SumStartsFromTheFirstTerm", "reduce_to.order"),
        ("BroadcastAlongSumsTheFirstMatchingAxis", "gradient.transposes"),
        ("BroadcastAxesAlignsAtTheEnd", "op.value"),
        ("ReflectedSubtractionIsSwapped", "literal.leaf"),
        ("PoolTieGoesToTheLastLane", "max_pool.ties"),
        ("PoolPadsWithZeros", "max_pool.padding"),
    ],
)
def test_a_realistic_fault_is_rejected_by_the_law_named_for_it(fault, name):
    planted = FAULTS[fault]
    op = planted.op if planted.op in LAWS[name].ops else LAWS[name].ops[0]
    backend = EngineAdapter(planted.engine())
    report = gl.check(backend, laws=[name], ops=[op], profile="spec", fail_fast=True)
    assert report.to_json()["results"][-1]["verdict"] == "violation"
