"""A backend's answers to the cases of one place, and their digests."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradlaw.backends.base import Backend, BackendFailure, ask
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.judge.replies import judge
from gradlaw.laws.search.examiner import Hearing, no_reply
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
        program, reply = self.program, self.reply
        if not isinstance(reply, Outputs) or program.refusal():
            return None
        outputs = [reply.values.get(name) for name in program.outputs]
        wanted = [program.signatures[name] for name in program.outputs]
        if [x and (x.dtype, x.shape) for x in outputs] != wanted:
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
        if isinstance(self.reply, BackendFailure):
            return no_reply(self.program, self.reply)
        expected = self.reply if isinstance(self.reply, NotOffered) else self.specs.reply
        assert not isinstance(expected, BackendFailure)
        judgement = judge(self.program, self.reply, expected, profile)
        return Hearing(self.program, self.reply, expected, judgement)


def digest_of_words(words: Array) -> bytes:
    return hashlib.sha256(words.astype("<u8", copy=False).tobytes()).digest()


def digest_of(answers: Iterable[Answer]) -> str:
    return hashlib.sha256(b"".join(each.digest for each in answers)).hexdigest()[:16]


def answers_from(backend: Backend, programs: Sequence[Program]) -> list[Answer]:
    """A restart is slow and a hang slower, so the first failure stands for the cases after it."""
    answers: list[Answer] = []
    failure = None
    for program in programs:
        try:
            answers.append(Answer(program, failure or ask(backend, program)))
        except BackendFailure as raised:
            failure = raised
            answers.append(Answer(program, failure))
    return answers


def hung(answers: Sequence[Answer]) -> bool:
    return any(isinstance(each.reply, BackendFailure) and each.reply.hung for each in answers)
