"""A backend's answers to the cases of one place, and their digests."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from gradlaw.backends.base import Backend, BackendFailure, reply_of, result_of
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.search.examiner import Hearing, heard
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words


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

    def _owed(self, output: Words) -> Array:
        """Every NaN is one, except from an op that only moves or selects words."""
        words = flat_words(output)
        if self.program.ops.issubset(CONVENTIONS["nan_payload"].ops):
            return words
        return np.where(is_nan(words, output.dtype), output.dtype.nan, words)

    @cached_property
    def digest(self) -> bytes:
        """The wording of a refusal or of a crash is left out: it changes with every release."""
        if self.words is not None:
            return digest_of_words(self.words)
        kinds = {Outputs: b"misshapen", Refused: b"refused", NotOffered: b"unsupported"}
        return hashlib.sha256(kinds.get(type(self.reply), b"no reply")).digest()

    def judged(self, profile: Profile) -> Hearing:
        return heard(self.program, self.reply, lambda _: cast("Reply", self.specs.reply), profile)


def digest_of_words(words: Array) -> bytes:
    return hashlib.sha256(words.astype("<u8", copy=False).tobytes()).digest()


def digest_of(answers: Iterable[Answer]) -> str:
    return hashlib.sha256(b"".join(each.digest for each in answers)).hexdigest()[:16]


def answers_from(backend: Backend, programs: Sequence[Program]) -> list[Answer]:
    """A restart is slow and a hang slower, so the first failure stands for the cases after it."""
    answers: list[Answer] = []
    for program in programs:
        has_failed = answers and isinstance(answers[-1].reply, BackendFailure)
        answers.append(
            Answer(program, answers[-1].reply if has_failed else reply_of(backend, program))
        )
    return answers


def hung(answers: Sequence[Answer]) -> bool:
    return any(isinstance(each.reply, BackendFailure) and each.reply.hung for each in answers)
