"""Finds the profile, hands out the inputs, and adds up the tallies in their order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from gradlaw.backends.base import Greeting
from gradlaw.files.tally import Tally
from gradlaw.laws.search.probe import probe, without_probing
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.profile import EXACT, Profile
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict
from gradlaw.sweep.batches import Stop, Swept, sweep_piece
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.methods import Method
from gradlaw.sweep.suspects import bearing_on
from gradlaw.workers.tasks import Progress, Task, Workers


@dataclass
class Sweep:
    """A sweep as far as it has come. The tally is always that of the first inputs, with no gap."""

    inputs: Inputs
    method: Method
    greeting: Greeting
    strictness: str
    """`exact`, `spec`, `given` or `probed`."""
    tally: Tally = field(default_factory=Tally)
    stop: Stop | None = None

    @property
    def left(self) -> Inputs:
        return replace(self.inputs, start=self.inputs.start + self.tally.swept)

    @property
    def budget(self) -> int | None:
        """In ULPs, where one number is the limit for every input."""
        profile, key = self.method.profile, (self.inputs.op, self.inputs.dtype)
        return None if key in profile.error_limits else profile.ulps.get(key)

    @property
    def verdict(self) -> Verdict:
        found = {*self.tally.verdicts, self.stop and self.stop.judgement.verdict}
        return next((verdict for verdict in Verdict if verdict in found), Verdict.INCONCLUSIVE)

    @property
    def passed(self) -> bool:
        return not self.left.count and self.verdict.passes


def prepare(
    workers: Workers, inputs: Inputs, method: Method, profile: Profile | None, progress: Progress
) -> Sweep:
    """With no profile given, our own implementations owe exact words, and any other is probed."""
    if missing := workers.greeting.lacks(inputs.smallest_program):
        raise BadRequest(f"nothing can be swept: {missing.reason}")
    sweep = Sweep(inputs, method, workers.greeting, (profile or EXACT).strictness)
    if not without_probing(profile, is_ours=workers.is_ours):
        findings = probe(workers, [inputs.op], [inputs.scope], progress, stated=profile)
        sweep.strictness, profile = "probed", findings.profile
        if findings.unanswered:
            message = "It hung while its conventions were probed; --profile skips the probe."
            judgement = Judgement(Verdict.ERROR, fault=Fault(Aspect.HANG, message))
            sweep.stop = Stop(replace(inputs, stop=inputs.start), judgement)
    sweep.method = replace(method, profile=bearing_on(inputs, profile or EXACT))
    return sweep


def run_sweep(workers: Workers, sweep: Sweep) -> Iterator[None]:
    """Sweeps what is left, and yields whenever `sweep` has come further."""
    pieces = [] if sweep.stop else sweep.left.cut(sweep.method.piece)
    tasks = [
        Task(partial(sweep_piece, piece, sweep.inputs, sweep.method), None) for piece in pieces
    ]
    early: dict[int, Swept] = {}
    due, end = 0, len(tasks)

    def wanted(index: int) -> bool:
        return index < end

    for index, swept in workers.run_numbered(tasks, wanted):
        early[index] = swept
        end = min(end, index) if swept.stop else end
        while due in early:
            tally, sweep.stop = early.pop(due)
            sweep.tally += tally
            due += 1
            yield
            if sweep.stop:
                return
