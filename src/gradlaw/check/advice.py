"""What to run next, after a check that failed."""

import shlex
from collections.abc import Iterator, Sequence

from gradlaw.check.groups import Group
from gradlaw.check.replays import Subject
from gradlaw.spec.symptoms import Acceptance, Kind, Pattern, Symptom

_USUAL_FILE = "accepted.toml"


def _narrowest_needed(symptom: Symptom, others: Sequence[Symptom]) -> Acceptance:
    """The shortest name for it that takes in none of the others."""
    op, _, direction, kind, *_ = symptom
    patterns = (Pattern(op, "*", way, sort) for sort in (None, kind) for way in ("*", direction))
    return next((x for x in patterns if not any(map(x.covers, others))), symptom)


def next_steps(groups: Sequence[Group], subject: Subject) -> Iterator[str]:
    """For the first finding. From Python there is no command to give."""
    if not groups or subject.options is None:
        return
    first, *rest = groups
    selection, known = subject.request.selection, subject.request.known
    others = [x for group in rest for x in group.symptoms]
    others += [x for x in known.reasons if isinstance(x, Symptom)]
    if first.lead.failure.symptom.kind is not Kind.CLAIM:
        words = subject.command(selection.ops, selection.dtypes, selection.laws)
        words += ["--accepted", str(subject.accepted or _USUAL_FILE)]
        names = dict.fromkeys(_narrowest_needed(x, others) for x in first.symptoms)
        words += [word for name in names for word in ("--accept", f"{name}=REASON")]
        yield f"To accept {'the first finding' if rest else 'it'}: {shlex.join(words)}"
    yield f"Next: {subject.replay(*first.lead)}"
