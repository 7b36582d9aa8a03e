"""The other end of the process protocol: answers cases on standard input."""

import json
import os
import sys
from collections.abc import Iterator
from typing import IO, Any

from gradlaw.backends.base import Backend, BackendFailure, passed_on
from gradlaw.backends.wire import PROTOCOL, Wire
from gradlaw.files.cases import read_case
from gradlaw.files.json_text import parse_line
from gradlaw.files.text import line_too_long
from gradlaw.spec import limits
from gradlaw.spec.cases import Outputs, Refused
from gradlaw.spec.errors import Refusal, TooLarge


def claim_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Takes standard input and output for the protocol alone.

    Whatever a library prints from here on, from Python or from C, goes to standard error.
    """
    sys.stdout.flush()
    cases, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return cases, replies


def write_line(stream: IO[bytes], document: dict[str, Any]) -> None:
    stream.write(json.dumps(document).encode() + b"\n")
    stream.flush()


def serve(backend: Backend, cases: IO[bytes], replies: IO[bytes], wire: Wire = PROTOCOL) -> None:
    write_line(replies, backend.greeting.to_json())
    for line in _lines(cases):
        reply = _reply(backend, line, wire)
        sys.stderr.flush()  # so that an unfinished line is told with its own case
        write_line(replies, reply)


def _lines(stream: IO[bytes]) -> Iterator[bytes | None]:
    """The lines that are not blank, and None for one that is too long."""
    limit = limits.current().line_bytes
    while line := stream.readline(limit + 1):
        if len(line) > limit:
            while line and not line.endswith(b"\n"):
                line = stream.readline(2**20)
            yield None
        elif not line.isspace():
            yield line


def _reply(backend: Backend, line: bytes | None, wire: Wire) -> dict[str, Any]:
    try:
        if line is None:
            raise TooLarge(line_too_long())
        program = read_case(parse_line(line), wire.read).program
        if isinstance(refusal := program.refusal(), TooLarge):
            raise refusal
        reply = passed_on(backend, program)
    except Refusal as refusal:
        return Refused(type(refusal).__name__, str(refusal)).to_json()
    except BackendFailure as failure:
        # To any other client this is an error reply. gradlaw knows by `failure` that it is worse.
        print(failure.stderr, file=sys.stderr, flush=True)
        return Refused("BackendFailure", failure.cause).to_json() | {"failure": failure.cause}
    if isinstance(reply, Refused) and reply.stderr:
        print(reply.stderr, file=sys.stderr)
    return wire.outputs(reply.values) if isinstance(reply, Outputs) else reply.to_json()
