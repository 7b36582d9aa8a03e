"""The file from which a sweep goes on. It holds the tally of an unbroken run of first inputs."""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from gradlaw.files.fields import require_version
from gradlaw.files.json_text import Misplaced, documents
from gradlaw.files.tally import Example, Stretch, Tally
from gradlaw.files.text import read_text, write_text
from gradlaw.spec.errors import BadCase, BadRequest, Refusal
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.verdicts import Verdict

Identity = dict[str, Any]
"""Plain data that is the same only for sweeps whose tallies may be added up."""

_FIELDS = ("sweep", "counts", "worst", "close_calls", "stretches")


class State(NamedTuple):
    identity: Identity
    tally: Tally


def digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def save_state(path: Path, state: State) -> None:
    tally = state.tally
    counts = [[*cell, count, tally.firsts.get(cell)] for cell, count in tally.counts.items()]
    stretches = [[at, *stretch] for at, stretch in tally.stretches.items()]
    values = (state.identity, counts, tally.worst, tally.close_calls, stretches)
    content = dict(zip(_FIELDS, values, strict=True))
    document = {"gradlaw": FORMAT_VERSION, **content, "digest": digest(content)}
    write_text(path.absolute(), json.dumps(document) + "\n")


def load_state(path: Path) -> State | None:
    """None if there is nothing to go on from. An empty file is what `mktemp` leaves."""
    if not os.path.exists(path):
        return None
    if not path.is_file():
        raise BadRequest(f"{path}: the state of a sweep needs an ordinary file")
    if not (text := read_text(path.absolute())).strip():
        return None
    try:
        return _read_state([document for _, document in documents(text)])
    except (Misplaced, Refusal) as error:
        cause = error.refusal if isinstance(error, Misplaced) else error
        raise cannot_resume(path, str(cause)) from None


def _read_state(found: list[Any]) -> State:
    if len(found) != 1 or not isinstance(found[0], dict) or "sweep" not in found[0]:
        raise BadCase("it is not the state of a sweep")
    require_version(document := found[0])
    content: dict[str, Any] = {name: document[name] for name in _FIELDS if name in document}
    # A damaged count would still be well-formed, and so be added in silence.
    if document.get("digest") != digest(content):
        raise BadCase("it has been changed since it was written")
    try:
        rows = [((kind, Verdict(verdict)), n, x) for kind, verdict, n, x in content["counts"]]
        tally = Tally(
            Counter({cell: int(count) for cell, count, _ in rows}),
            {cell: Example(*first) for cell, _, first in rows if first},
            content["worst"] and Example(*content["worst"]),
            int(content["close_calls"]),
            {at: Stretch(*rest) for at, *rest in content.get("stretches", ())},  # 0.2.0 wrote none
        )
        return State(dict(content["sweep"]), tally)
    except (KeyError, TypeError, ValueError):
        raise BadCase("it is not the state of a sweep") from None


def cannot_resume(path: Path, cause: str) -> BadRequest:
    return BadRequest(
        f"{path}: cannot be resumed: {cause}. To start afresh, delete it, or name another file"
        " with --state"
    )
