"""A backend's answers to the cases of one place, and their digests."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from math import prod
from typing import cast

import numpy as np

from gradlaw.backends.base import Backend, BackendFailure, reply_of, result_of
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.files.corpus import measures_of, redrawn
from gradlaw.files.locks import Record
from gradlaw.laws.judge.accuracy import EVERY_TEST, Measure
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.search.examiner import Examiner, Hearing, heard
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words
from gradlaw.workers.turns import MOST_HANGS

_MEASURES = {"": Measure.NOTHING, "size": Measure.SIZE, "gain": EVERY_TEST}
_MOST_NEW_CRASHES = 3


@dataclass(frozen=True)
class Answer:
    program: Program
    reply: Reply | BackendFailure

    @cached_property
    def specs(self) -> "Answer":
        """The spec's answer to the same case."""
        refusal = self.program.refusal()
        reply = Refused(type(refusal).__name__) if refusal else answer(self.program, FAST)
        return Answer(self.program, reply)

    @cached_property
    def words(self) -> Array | None:
        """The outputs, end to end, if they have the spec's formats and shapes."""
        names = () if self.program.refusal() else self.program.outputs
        outputs = [result_of(self.reply, self.program, name) for name in names]
        if not outputs or not all(outputs):
            return None
        return np.concatenate([self._owed(x) for x in outputs if x], dtype=np.uint64)

    @property
    def spans(self) -> dict[str, range]:
        """Where each output lies among `words`."""
        names, signatures = self.program.outputs, self.program.signatures
        ends = accumulate((prod(signatures[name].shape) for name in names), initial=0)
        return dict(zip(names, starmap(range, pairwise(ends)), strict=True))

    def _owed(self, output: Words) -> Array:
        """Every NaN is one, except from an op that only moves or selects words."""
        words = flat_words(output)
        if not output.dtype.is_float or self.program.ops.issubset(CONVENTIONS["nan_payload"].ops):
            return words
        return np.where(is_nan(words, output.dtype), output.dtype.nan, words)

    @cached_property
    def digest(self) -> bytes:
        """The wording of a refusal or of a crash is left out: it changes with every release."""
        if self.words is not None:
            return digest_of_words(self.words)
        if isinstance(self.reply, BackendFailure) and self.reply.hung:
            return hashlib.sha256(b"hung").digest()
        kinds = {Outputs: b"misshapen", Refused: b"refused", NotOffered: b"unsupported"}
        return hashlib.sha256(kinds.get(type(self.reply), b"no reply")).digest()

    def judged(self, profile: Profile, measure: Measure = Measure.NOTHING) -> Hearing:
        specs = cast("Reply", self.specs.reply)
        return heard(self.program, self.reply, lambda _: specs, profile, measure)


def digest_of_words(words: Array) -> bytes:
    return hashlib.sha256(words.astype("<u8", copy=False).tobytes()).digest()


def digest_of(answers: Iterable[Answer]) -> str:
    return hashlib.sha256(b"".join(each.digest for each in answers)).hexdigest()[:16]


UNSENT = NotOffered("not sent")


@dataclass
class Asker:
    """Asks for the answers of one op. A crash or a hang costs its own case only."""

    backend: Backend
    hangs: int = 0

    @property
    def has_given_up(self) -> bool:
        return self.hangs >= MOST_HANGS

    def answers(self, programs: Sequence[Program], locked: Record | None = None) -> list[Answer]:
        """A restart is slow, so a few crashes that `locked` does not have end the asking."""
        answers, new_crashes = [], 0
        for index, program in enumerate(programs):
            is_over = self.has_given_up or new_crashes >= _MOST_NEW_CRASHES
            reply = UNSENT if is_over else reply_of(self.backend, program)
            if isinstance(reply, BackendFailure):
                self.hangs += reply.hung
                is_new = locked and locked.verdict_of(index) is not Verdict.ERROR
                new_crashes += bool(is_new)
            answers.append(Answer(program, reply))
        return answers


@dataclass(frozen=True)
class Judge:
    """Of the cases of one place."""

    backend: Backend
    profile: Profile
    cases: str

    @cached_property
    def _measures(self) -> list[Measure]:
        return [_MEASURES[name] for name in measures_of(self.cases)]

    def hearing(self, index: int, case: Answer) -> Hearing:
        """A measured error stands only if other values show it too (clause `accuracy.rate`)."""
        hearing = case.judged(self.profile, self._measures[index])
        if not (fault := hearing.judgement.fault) or not fault.aspect.is_measured:
            return hearing
        examiner = Examiner(self.backend, self.profile)
        again = examiner.hear(redrawn(self.cases, index), self._measures[index])
        is_repeated = any(other.aspect is fault.aspect for other in again.judgement.faults)
        return hearing if is_repeated else case.judged(self.profile)
