"""An audit's trace: a digest of each call's operands and results, as JSON lines.

The first line says what it is, and the last how many calls there are, so a cut file shows.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gradlaw.files.fields import member, only_known, require_version, typed
from gradlaw.files.json_text import parse_line
from gradlaw.files.text import read_lines, write_text
from gradlaw.spec.errors import BadCase, BadRequest, Refusal
from gradlaw.spec.program import FORMAT_VERSION

_NO_TRACE = "this is no trace; `gradlaw audit --save` writes one"


class TracedCall(NamedTuple):
    op: str
    module: str
    operands: str
    results: str


class Trace(NamedTuple):
    subject: str
    calls: Sequence[TracedCall]


def save_trace(path: Path, trace: Trace) -> None:
    def lines() -> Iterator[object]:
        yield {"gradlaw": FORMAT_VERSION, "trace": trace.subject}
        yield from (call._asdict() for call in trace.calls)
        yield {"calls": len(trace.calls)}

    write_text(path, (json.dumps(line) + "\n" for line in lines()))


def load_trace(path: Path) -> Trace:
    lines = ((at, line) for at, line in enumerate(read_lines(path), 1) if line.strip())
    subject, calls, number = None, list[TracedCall](), 0
    try:
        for number, line in lines:  # noqa: B007
            if subject is None:
                subject = _subject(line)
            elif "calls" not in (fields := _fields(line)):
                only_known(fields, TracedCall._fields)
                calls.append(TracedCall(*(member(fields, x, str) for x in TracedCall._fields)))
            elif member(fields, "calls", int) != len(calls):
                raise BadCase(f"it holds {len(calls):,} calls, and should hold {fields['calls']:,}")
            elif next(lines, None):
                raise BadCase("something follows the end of the trace")
            else:
                return Trace(subject, calls)
    except Refusal as refusal:
        raise BadRequest(f"{path}:{number}: {refusal}") from None
    raise BadRequest(f"{path}: {'the trace is cut off' if number else 'the file is empty'}")


def _fields(line: str) -> dict[str, object]:
    try:
        return typed(parse_line(line.encode()), dict)
    except Refusal:
        if line.endswith("\n"):
            raise
        raise BadCase("the trace is cut off") from None


def _subject(line: str) -> str:
    try:
        fields = typed(parse_line(line.encode()), dict)
        subject = member(fields, "trace", str)
    except Refusal:
        raise BadCase(_NO_TRACE) from None
    require_version(fields)
    return subject
