"""The most harmful input of a failed sweep, and whether it fails by itself."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from gradlaw.files.tally import Example, Tally
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.profile import Profile
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.differences import BARS
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep
from gradlaw.workers.tasks import Bench, Task, Workers

_GROSS = ("nan_made", "nan_lost", "infinity_made", "infinity_lost")


def worst_violation(tally: Tally) -> Example | None:
    """A NaN or an infinity, or else the largest error that is known to be a violation."""
    for kind in _GROSS:
        if found := tally.first(kind, Verdict.VIOLATION):
            return found
    bars = [bar for bar in BARS if tally.count(bar.name)]
    if tally.worst and tally.count(bars[-1].name) == tally.count(bars[-1].name, Verdict.VIOLATION):
        return tally.worst
    firsts = (tally.first(bar.name, Verdict.VIOLATION) for bar in reversed(bars))
    return next(filter(None, firsts), tally.first(verdict=Verdict.VIOLATION))


def _hear(inputs: Inputs, profile: Profile, bench: Bench) -> Iterator[Hearing]:
    yield Examiner(bench.backend, profile).hear(inputs.smallest_program)


def heard_alone(workers: Workers, sweep: Sweep) -> Hearing | None:
    """The worst violation in a tensor of one element. A kernel may well get that right."""
    if not (worst := worst_violation(sweep.tally)):
        return None
    alone = sweep.inputs.between(worst.number, worst.number + 1)
    with suppress(BadRequest):  # a cluster that is lost now must not cost the report
        (hearing,) = workers.run([Task(partial(_hear, alone, sweep.method.profile))])
        if hearing.judgement.fault and hearing.judgement.fault.actual:
            return hearing
    return None
