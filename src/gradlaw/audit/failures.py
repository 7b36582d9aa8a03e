"""Makes a call's fault fit to show: its place in the result, and a small case."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from gradlaw.audit.hearings import Heard
from gradlaw.audit.library import Library
from gradlaw.laws.search.causes import tested_cause
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.failures import shown
from gradlaw.laws.search.pieces import Piece
from gradlaw.laws.search.results import Failure
from gradlaw.laws.search.shrinker import Shrinker, kind
from gradlaw.spec.cases import Outputs
from gradlaw.spec.verdicts import Fault, Verdict, violation

_CASES, _SECONDS, _LARGEST_SENT = 200, 5.0, 2**22

_MEASURED = "It does so on fresh values too. The case has only the worst element."
_APART = (
    "The library passes this case on its own. So the fault is in a kernel that the case does not"
    " reach, or needs this call's size, layout, address or place."
)


class Shown(NamedTuple):
    failure: Failure
    position: int
    """Of the worst element, flat, in the whole result."""
    fails_alone: bool = False
    """Whether the library fails the case when it is sent only that."""


def _place(piece: Piece, fault: Fault) -> tuple[int, ...]:
    assert fault.actual
    own = np.unravel_index(fault.position, fault.actual.shape)
    return tuple(int(piece[axis][int(at)] if axis in piece else at) for axis, at in enumerate(own))


def shown_small(name: str, heard: Heard, library: Library) -> Shown | None:
    """None where no word is wrong, but a shape or an operand is."""
    subject, hearing, fault = heard.subject, heard.hearing, heard.judgement.fault
    if not (subject and hearing and fault and fault.actual):
        return None
    examiner, cutter = Examiner(library.backend, subject.profile), subject.claim.cutter
    if heard.piece is None:
        return Shown(shown(name, hearing, examiner), fault.position)
    place = _place(heard.piece, fault)
    position = int(np.ravel_multi_index(place, cutter.shape)) if place else 0
    line = {axis: np.array([place[axis]]) for axis in cutter.extents}
    least = subject.hear(line)
    if heard.is_suspicion:
        assert least.reply and least.expected
        within = np.ravel_multi_index(
            [at * (axis not in line) for axis, at in enumerate(place)] or [0],
            least.program.signatures[cutter.name].shape or (1,),
        )
        expected, actual = (
            cast("Outputs", x).values[cutter.name] for x in (least.expected, least.reply)
        )
        one = replace(fault, expected=expected, actual=actual, position=int(within))
        return Shown(
            replace(
                shown(name, least._replace(judgement=violation(one)), examiner), remark=_MEASURED
            ),
            position,
        )
    least = least if least.judgement.fault else hearing
    programs = [least.program, hearing.program]
    programs += [cutter.program(subject.inputs, {})] if cutter.cost({}) <= _LARGEST_SENT else []

    def shrunk() -> tuple[Hearing, int | None] | None:
        for again in map(examiner.hear, programs):
            if again.judgement.verdict is Verdict.VIOLATION and kind(again) is kind(least):
                shrinker = Shrinker(examiner, again, _CASES, _SECONDS)
                return shrinker.shrink(), shrinker.threshold()
        return None

    smallest, threshold = library.asked(shrunk) or (None, None)
    cause = tested_cause([smallest or least, hearing], subject.profile)
    failure = replace(shown(name, smallest or least, examiner), cause=cause, threshold=threshold)
    return (
        Shown(failure, position, True)
        if smallest
        else Shown(replace(failure, remark=_APART), position)
    )
