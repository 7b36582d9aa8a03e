"""A backend in another process. After a failure it is started again, for the next case."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from gradlaw.backends.base import Backend, BackendFailure, Greeting
from gradlaw.backends.child import Child
from gradlaw.backends.wire import PROTOCOL, Wire
from gradlaw.files.cases import read_reply
from gradlaw.files.json_text import parse_line
from gradlaw.spec import limits
from gradlaw.spec.cases import Refused, Reply
from gradlaw.spec.errors import BadRequest, Refusal, brief
from gradlaw.spec.program import Program

# A float64 in decimal, with a comma and a blank, takes 26.
_BYTES_PER_ELEMENT = 32

_FOR_A_PROGRAM = "does it flush its output?"
_FOR_AN_ADAPTER = "a call has not returned, so allow more if it is only slow"


class ProcessBackend(Backend):
    def __init__(
        self,
        label: str,
        command: Sequence[str],
        *,
        timeout: float,
        start_timeout: float,
        wire: Wire = PROTOCOL,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.timeout = timeout
        self._command, self._environment = command, environment
        self._start_timeout, self._wire = start_timeout, wire
        self._child: Child | None = None
        try:
            self._start()
        except BackendFailure as failure:
            self.close()
            said = f"\nIts standard error ends:\n{failure.stderr}" if failure.stderr else ""
            raise BadRequest(f"{label} did not start: {failure.cause}{said}") from None
        except BaseException:
            self.close()
            raise

    def _start(self) -> Child:
        advice = _FOR_A_PROGRAM if self._wire is PROTOCOL else _FOR_AN_ADAPTER
        try:
            child = Child(self._command, self._environment, self._wire.descriptors, advice)
            self._child = child
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise BackendFailure(f"{brief(self._command[0])} cannot be run: {reason}") from None
        line = child.receive(self._start_timeout)
        try:
            document = parse_line(line)
            if isinstance(document, dict) and "error" in document:
                raise child.failure(str(document.get("message", document["error"])))
            self.greeting = Greeting.read(document)
        except Refusal as refusal:
            cause = f"its first line, {_quoted(line)}, is not a greeting: {refusal}"
            raise child.failure(cause) from None
        return child

    def answer(self, program: Program) -> Reply:
        try:
            reply = self._exchange(self._child or self._start(), program)
        except BaseException:
            if self._child:
                self._child.end(patience=0)
            self._child = None
            raise
        if isinstance(reply, BackendFailure):
            raise reply
        return reply

    def _exchange(self, child: Child, program: Program) -> Reply | BackendFailure:
        """A failure that the process itself tells of is returned: it needs no restart."""
        if child.has_spoken():
            raise child.failure(f"it printed {_quoted(child.receive(0))} when no reply was due")
        shapes = [] if program.refusal() else [program.signatures[y].shape for y in program.outputs]
        child.longest_line = limits.current().line_bytes + _BYTES_PER_ELEMENT * sum(
            map(prod, shapes)
        )
        child.send(json.dumps(self._wire.case(program)).encode())
        line = child.receive(self.timeout)
        try:
            document = parse_line(line)
            if isinstance(document, dict) and "failure" in document:
                return BackendFailure(str(document["failure"]), child.stderr_since_sent())
            reply = read_reply(document, self._wire.read)
        except Refusal as refusal:
            raise child.failure(
                f"it printed {_quoted(line)}, which is no reply: {refusal}"
            ) from None
        if isinstance(reply, Refused):
            return replace(reply, stderr=child.stderr_since_sent())
        return reply

    def restart(self, refusal: Refused) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.end()
        self._child = None


def _quoted(line: bytes) -> str:
    return brief(line[:200].decode(errors="replace"), 80)
