"""The same words whatever else there is. No backend owes that, so these run only when named."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradlaw.laws.catalogue.designed import FROM_16_BITS, LIGHT, call_of, telling
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.designs import sizes_of
from gradlaw.laws.search.budgets import BUDGETS
from gradlaw.laws.search.law import Law
from gradlaw.laws.search.pairs import Twin, Twins, in_other_layouts, with_fewer_rows
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.shrinker import keeping
from gradlaw.laws.search.trial import Trial
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec import ops, traits
from gradlaw.spec.families import DIFFERENTIABLE, FORWARD_OPS, PRODUCTS, REPEATS, having

_ROUNDING = [op for op in FORWARD_OPS if op not in LIGHT or op in REPEATS]
# Their results, or the first axes of them, are made of every row.
_ACROSS_ROWS = {*having(ops.CrossEntropy), *having(ops.RunningStatistics), *having(ops.Mean)}
_ACROSS_ROWS |= set(having(traits.Sums)) - set(having(traits.AlongAxis))
_ACROSS_ROWS |= set(having(ops.Fold))
_ACROSS_ROWS |= set(REPEATS) - set(having(traits.AlongAxis))


def _growing(setting: Setting) -> Iterator[Pin]:
    op, backend = setting.op, setting.examiner.backend
    if backend.is_ours and vars(backend)["kernels"] is not REFERENCE:  # no oracle sets the pace
        setting = setting._replace(budget=replace(setting.budget, longest=BUDGETS["deep"].longest))
    palette = rows.scattered if telling(op) is palettes.integers else telling(op)
    sizes = [*sizes_of(op)[: 3 if setting.budget.name == "quick" else None]]
    for turn, size in enumerate(
        [*sizes, *[(64, 768, 96)] * (op in PRODUCTS and len(sizes[0]) == 3)]
    ):
        for level in dict.fromkeys([0, turn]):
            yield Pin(palette, call_of(setting, size, level))


def _law(name: str, applies_to: list[str]) -> Law:
    plain = Law(name, applies_to, ["verdict.invariance"], formats=FROM_16_BITS, pins=_growing)
    return replace(plain, effort=0, varies=True, is_asked_for=True)


def _of_each_result(trial: Trial, twins: Twins) -> None:
    trial.is_plain = True
    operands, y = trial.applied()
    results = [y]
    if trial.lists("grad") and trial.op in DIFFERENTIABLE and y.dtype.is_float:
        wanted, cotangent = trial.differentiable(operands), trial.cotangent(y, rows.scattered)
        results += [trial.grad(y, cotangent, x) for x in wanted]
    for result in results:
        trial.agrees(keeping(trial.program([result]), [result.name]), twins)


@_law("invariance.repeat", _ROUNDING)
def the_same_call_gives_the_same_words(trial: Trial) -> None:
    """An op and its gradients give the same words when the same call is made again."""
    times = min(trial.setting.budget.repeats, 8)
    _of_each_result(trial, lambda program: iter([Twin("the same call again", program)] * times))


@_law("invariance.batch", [op for op in _ROUNDING if op not in _ACROSS_ROWS])
def a_row_keeps_its_words_in_any_batch(trial: Trial) -> None:
    """A row that depends on no other has the same words alone and among any number of others."""
    _of_each_result(trial, with_fewer_rows)


@_law("invariance.layout", _ROUNDING)
def strides_change_no_word(trial: Trial) -> None:
    """An op and its gradients give the same words whatever the strides and the alignment."""
    _of_each_result(trial, partial(in_other_layouts, trial.layouts))
