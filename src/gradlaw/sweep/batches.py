"""Puts batches of inputs to a backend and to the oracle, and tallies the words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradlaw.backends.base import Backend, reply_of, result_of
from gradlaw.fast.arrays import Array
from gradlaw.files.tally import Example, Stretch, Tally
from gradlaw.laws.judge.distances import differs, flat_words
from gradlaw.laws.search.examiner import heard
from gradlaw.spec.cases import Outputs
from gradlaw.spec.profile import EXACT
from gradlaw.spec.verdicts import Aspect, Judgement, Verdict
from gradlaw.sweep.differences import BARS, KINDS, classified
from gradlaw.sweep.inputs import OUTPUT, Inputs
from gradlaw.sweep.methods import Method
from gradlaw.sweep.suspects import suspects, unallowed
from gradlaw.workers.tasks import Bench

_VERDICTS = (Verdict.EXACT, Verdict.ALLOWED, Verdict.INCONCLUSIVE, Verdict.VIOLATION)


class Stop(NamedTuple):
    """The backend gave no words for these inputs."""

    inputs: Inputs
    judgement: Judgement


class Swept(NamedTuple):
    tally: Tally
    stop: Stop | None = None


def sweep_piece(piece: Inputs, whole: Inputs, method: Method, bench: Bench) -> Iterator[Swept]:
    """Several batches, as one task. It ends at the first that has no words."""
    # Having freed so large a block, glibc keeps smaller ones, and does not fault them in again.
    np.empty(2**24, np.uint8)
    tally = Tally()
    for batch in piece.cut(method.batch):
        operands = batch.operands(batch.numbers(method.batch))
        words = asked(bench.backend, batch, operands)
        if isinstance(words, Judgement):
            yield Swept(tally, _narrowed(Stop(batch, words), bench.backend, method.batch))
            return
        start = batch.start % method.batch
        inside = slice(start, start + batch.count)
        tally += _tallied(batch, whole, [x[inside] for x in operands], words[inside], method)
    yield Swept(tally)


def asked(backend: Backend, inputs: Inputs, operands: Sequence[Array]) -> Array | Judgement:
    """The backend's words, or why there are none."""
    program = inputs.program(operands)
    reply = reply_of(backend, program)
    if words := result_of(reply, program, OUTPUT):
        return flat_words(words)
    return heard(program, reply, lambda _: Outputs({}), EXACT).judgement  # it needs no words


def _narrowed(stop: Stop, backend: Backend, size: int) -> Stop:
    """Halves the inputs while the failure stays. A hang would cost a timeout for each half."""
    inputs, fault = stop.inputs, stop.judgement.fault
    if inputs.count == 1 or fault is None or fault.aspect is Aspect.HANG:
        return stop
    middle = inputs.start + inputs.count // 2
    for half in (replace(inputs, stop=middle), replace(inputs, start=middle)):
        again = asked(backend, half, half.operands(half.numbers(size)))
        if isinstance(again, Judgement) and again.fault and again.fault.aspect is fault.aspect:
            return _narrowed(Stop(half, again), backend, size)
    return stop


@np.errstate(all="ignore")
def _tallied(
    batch: Inputs, whole: Inputs, operands: Sequence[Array], actual: Array, method: Method
) -> Tally:
    expected, close_calls = method.expected(batch, operands)
    other = differs(expected, actual, batch.result)
    at = suspects(batch, operands, expected, other, method.profile)
    rest = Counter({(BARS[0].name, Verdict.EXACT): batch.count - at.size})
    parts = _in_stretches(batch, whole)
    stretches = {place: Stretch(part.count) for place, part in parts.items()}
    plainly_exact = Tally(rest, close_calls=close_calls, stretches=stretches)
    if not at.size:
        return plainly_exact
    operands = [words[at] for words in operands]
    expected, actual, other = expected[at], actual[at], other[at]
    wrong, undecided = unallowed(batch, operands, expected, actual, method.profile)
    kinds, ulps = classified(
        batch, operands, expected, actual, lambda flushed: method.expected(batch, flushed)[0]
    )
    kinds[~other] = ulps[~other] = 0

    def example(index: np.intp) -> Example:
        number = batch.start + int(at[index])
        return Example(number, int(expected[index]), int(actual[index]), int(ulps[index]))

    verdicts = np.where(other, _VERDICTS.index(Verdict.ALLOWED), _VERDICTS.index(Verdict.EXACT))
    verdicts[undecided] = _VERDICTS.index(Verdict.INCONCLUSIVE)
    verdicts[wrong] = _VERDICTS.index(Verdict.VIOLATION)
    codes = kinds * len(_VERDICTS) + verdicts
    sizes = np.bincount(codes)
    tally = Tally(worst=example(ulps.argmax()) if ulps.any() else None)
    for code in np.flatnonzero(sizes).tolist():
        kind, verdict = KINDS[code // len(_VERDICTS)], _VERDICTS[code % len(_VERDICTS)]
        tally.counts[kind.name, verdict] = int(sizes[code])
        if verdict is not Verdict.EXACT:
            tally.firsts[kind.name, verdict] = example((codes == code).argmax())
    for place, part in parts.items():
        own = slice(*np.searchsorted(at, [part.start - batch.start, part.stop - batch.start]))
        special, violations = (
            int(np.count_nonzero(x)) for x in (kinds[own] >= len(BARS), wrong[own])
        )
        tally.stretches[place] = Stretch(0, int(ulps[own].max(initial=0)), special, violations)
    return plainly_exact + tally


def _in_stretches(batch: Inputs, whole: Inputs) -> dict[int, Inputs]:
    """The part of the batch in each stretch of the whole that it reaches."""
    first, last = ((n - whole.start) // whole.stretch for n in (batch.start, batch.stop - 1))
    starts = {place: whole.start + place * whole.stretch for place in range(first, last + 1)}
    return {place: batch.between(start, start + whole.stretch) for place, start in starts.items()}
