"""What can be told of the failures in a lock of 0.2.0, which kept only verdicts and words."""

from collections.abc import Sequence

from gradlaw.files.locks import Record
from gradlaw.gate.answers import Answer, Judge
from gradlaw.gate.records import Locked
from gradlaw.spec.cases import Outputs
from gradlaw.spec.symptoms import Symptom, pinned
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words


def verdicts_heard(record: Record, count: int) -> list[Verdict]:
    """In such a lock a crash stood for the cases after it, which were never sent."""
    verdicts = [record.verdict_of(case) for case in range(count)]
    if record.failures or Verdict.ERROR not in verdicts:
        return verdicts
    heard = verdicts.index(Verdict.ERROR) + 1
    return verdicts[:heard] + [Verdict.UNSUPPORTED] * (count - heard)


def failures_recalled(
    record: Record, locked: Sequence[Locked], answers: Sequence[Answer], judge: Judge
) -> list[Symptom]:
    """By judging the words that the lock keeps."""
    signs = []
    for index, (was, case) in enumerate(zip(locked, answers, strict=True)):
        if not record.verdict_of(index).fails:
            continue
        if was.mark and case.digest.startswith(was.mark):
            signs += case.judged(judge.profile).signs()
        elif was.words is not None:
            signs += Answer(case.program, _reply(case, was)).judged(judge.profile).signs()
    return pinned(sign for sign, _ in signs)


def _reply(case: Answer, was: Locked) -> Outputs:
    assert was.words is not None
    values = {}
    for name, span in case.spans.items():
        dtype, shape = case.program.signatures[name]
        words = was.words[span.start : span.stop].astype(f"u{dtype.bits // 8}")
        values[name] = Words(dtype, shape, words.tobytes())
    return Outputs(values)
