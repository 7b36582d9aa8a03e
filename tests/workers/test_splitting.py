"""What a check reports does not depend on which worker takes which task, or when."""

import random
from functools import partial

import pytest

from gradlaw.backends.base import BackendFailure
from gradlaw.backends.builtin import Implementation
from gradlaw.check.api import request_for
from gradlaw.check.job import run_check
from gradlaw.check.replays import Subject
from gradlaw.check.report import report_of
from gradlaw.fast.kernels import FAST
from gradlaw.spec.profile import SPEC
from gradlaw.workers.tasks import Workers, always
from gradlaw.workers.turns import Trouble, Turn, Turns


class Shuffled(Workers):
    """Takes the tasks in any order, and some of them before it hears that they are not wanted."""

    def __init__(self, backend, seed):
        super().__init__(backend)
        self.random = random.Random(seed)

    def run_numbered(self, tasks, wanted=always):
        for index in self.random.sample(range(len(tasks)), len(tasks)):
            if wanted(index) or self.random.random() < 0.3:
                yield from ((index, item) for item in tasks[index].run(self.bench))


def turn(number, op, fate, trouble, _):
    """Its item is all that it was entitled to know."""
    item = number, trouble.bearing_on(op)
    if not trouble.rules_out(op):
        crashed = trouble.crashed | ({op} if fate == "crashes" else set())
        trouble = Trouble(trouble.hangs, crashed, fate == "ends")
        trouble = trouble.after_hangs(op, {"hangs": 1, "hangs twice": 2}.get(fate, 0))
    yield item, trouble


@pytest.mark.parametrize("seed", range(20))
def test_turns_give_what_one_worker_gives_in_order(seed):
    dice = random.Random(seed)
    fates = dice.choices(
        ["passes", "crashes", "hangs", "hangs twice", "ends"], [30, 8, 6, 6, 1], k=30
    )
    ops = dice.choices("abcdef", k=30)
    runs = [partial(turn, n, op, fate) for n, (op, fate) in enumerate(zip(ops, fates, strict=True))]
    in_order, trouble = [], Trouble()
    for run in runs:
        if not trouble.ends_the_run:
            ((item, trouble),) = run(trouble, None)
            in_order.append(item)
    turns = Turns([Turn(run, op, 0) for run, op in zip(runs, ops, strict=True)])
    turns.take(Shuffled(Implementation(FAST), seed), lambda _: None)
    assert (turns.items, turns.trouble) == (in_order, trouble)


class Troubled(Implementation):
    is_ours = False

    def answer(self, program):
        if program.ops & {"neg", "abs"}:
            raise BackendFailure("it failed", hung="neg" in program.ops)
        return super().answer(program)


@pytest.mark.parametrize("fail_fast", [False, True])
def test_a_check_of_a_backend_that_hangs_and_crashes_has_one_report(fail_fast):
    ops, formats, profile = ["neg", "abs"], ["float32", "float16"], SPEC if fail_fast else None
    request = request_for(ops, formats, "op.value", "quick", 0, profile, fail_fast=fail_fast)
    backend = Troubled(FAST)
    in_order, shuffled = (
        report_of(run_check(workers, request, lambda *_: None), Subject(backend, request)).to_json()
        for workers in (Workers(backend), Shuffled(backend, 1))
    )
    verdicts = ["error"] if fail_fast else ["error", "inconclusive", "error", "error"]
    assert sorted(result["verdict"] for result in in_order["results"]) == sorted(verdicts)
    assert shuffled == in_order
