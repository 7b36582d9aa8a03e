"""What a lock keeps of one place, and how the locked words are got back from it.

Only the digest decides whether a place has changed. The rest serves to say what changed: it holds
each word as its distance from the spec's, which is mostly 0 and so takes little room.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.files.locks import Record
from gradlaw.gate.answers import Answer, digest_of, digest_of_words
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.verdicts import Verdict, gravest

_MARK_BYTES = 3
_KEPT_WHOLE, _KEPT_OF_A_LARGE_CASE = 512, 48
_FAR = -128
"""Stands for a distance that a byte cannot hold. Those follow the rest, in eight bytes each."""


class Locked(NamedTuple):
    """A case's locked answer, as far as the lock tells it."""

    mark: bytes | None = None
    """The start of its digest."""
    words: Array | None = None
    known: Array | None = None
    """The positions at which `words` are the locked ones."""


def _kept(case: Answer, size: int) -> Array:
    """The positions whose words are kept. A function's last place can be wrong anywhere."""
    if size <= _KEPT_WHOLE or (case.program.ops.issubset(FUNCTIONS) and size <= 2**14):
        return np.arange(size)
    return np.arange(_KEPT_OF_A_LARGE_CASE) * (size - 1) // (_KEPT_OF_A_LARGE_CASE - 1)


def record_of(answers: Sequence[Answer], verdicts: Sequence[Verdict]) -> Record:
    verdict, digest = gravest(verdicts), digest_of(answers)
    each = tuple(verdicts) if len(set(verdicts)) > 1 else ()
    if verdict is Verdict.UNSUPPORTED:
        return Record(verdict, digest)
    specs = digest_of(case.specs for case in answers)
    if digest == specs:
        return Record(verdict, digest, 0, each)
    distances, differing = [np.zeros(0, np.int64)], 0
    for case in answers:
        if (owed := case.specs.words) is not None:
            distance = ((owed if case.words is None else case.words) - owed).view(np.int64)
            differing += int(np.count_nonzero(distance))
            distances.append(distance[_kept(case, len(owed))])
    joined = np.concatenate(distances)
    is_far = (joined <= _FAR) | (joined >= -_FAR)
    parts = [
        bytes.fromhex(specs)[:_MARK_BYTES],
        *(case.digest[:_MARK_BYTES] for case in answers),
        np.where(is_far, _FAR, joined).astype(np.int8).tobytes(),
        joined[is_far].astype("<i8").tobytes(),
    ]
    return Record(verdict, digest, differing, each, zlib.compress(b"".join(parts), 9, wbits=-15))


def recalled(record: Record, answers: Sequence[Answer]) -> list[Locked]:
    """The locked answers to the cases of `answers`."""
    specs = [case.specs for case in answers]
    if record.digest == digest_of(specs):
        return [_locked(case.digest[:_MARK_BYTES], case.words, np.arange(0)) for case in specs]
    try:
        return _unpacked(record.packed, specs)
    except (zlib.error, ValueError):  # the digest still says that something changed
        return [Locked()] * len(answers)


def _locked(mark: bytes, words: Array | None, kept: Array) -> Locked:
    if words is None:
        return Locked(mark)
    is_whole = digest_of_words(words).startswith(mark)
    if not is_whole and len(kept) == len(words):  # the locked answer was no set of words
        return Locked(mark)
    return Locked(mark, words, np.arange(len(words)) if is_whole else kept)


def _unpacked(packed: bytes, specs: Sequence[Answer]) -> list[Locked]:
    kept = [_kept(case, 0 if case.words is None else len(case.words)) for case in specs]
    start, count = _MARK_BYTES * (1 + len(specs)), sum(map(len, kept))
    data = zlib.decompressobj(-15).decompress(packed, start + 9 * count + 1)
    if len(data) < start:
        raise ValueError("the record is cut off")
    specs_mark, *marks = (data[at : at + _MARK_BYTES] for at in range(0, start, _MARK_BYTES))
    if not digest_of(specs).startswith(specs_mark.hex()):  # the spec was corrected since
        return [Locked(mark) for mark in marks]
    distances = np.frombuffer(data, np.int8, count, start).astype(np.int64)
    distances[distances == _FAR] = np.frombuffer(data[start + count :], "<i8")
    found = []
    for case, mark, positions in zip(specs, marks, kept, strict=True):
        words = None if case.words is None else case.words.copy()
        if words is not None:
            words[positions] += distances[: len(positions)].view(np.uint64)
        distances = distances[len(positions) :]
        found.append(_locked(mark, words, positions))
    return found
