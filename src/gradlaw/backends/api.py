"""`gradlaw.run`: one case on one backend, for Python."""

from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from gradlaw.backends.base import Backend, BackendFailure, reply_of
from gradlaw.backends.loader import DEFAULT_TIMEOUT, load, require_backend
from gradlaw.fast.arrays import Array, to_array
from gradlaw.files.cases import load_cases, read_case
from gradlaw.files.text import printable
from gradlaw.spec.cases import NotOffered, Refused
from gradlaw.spec.errors import BadRequest, GradlawError, TooLarge, brief
from gradlaw.spec.program import Program

GivenCase = Mapping[str, Any] | str | PathLike[str]


class BackendRefused(GradlawError):
    """The backend answered a case with an error."""


def run(
    backend: str | Backend, case: GivenCase, *, timeout: float = DEFAULT_TIMEOUT
) -> dict[str, Array]:
    """The outputs that a backend gives for a case, or for the case in a file. Nothing is judged.

    A refusal raises BackendRefused. A crash, a hang or a case that the backend does not offer
    raises another GradlawError. Only a backend that is given by name can be stopped at `timeout`.
    """
    require_backend(backend)
    program = _program(case)
    if isinstance(refusal := program.refusal(), TooLarge):
        raise refusal
    with load(backend, timeout) if isinstance(backend, str) else nullcontext(backend) as loaded:
        reply = reply_of(loaded, program)
    if isinstance(reply, BackendFailure):
        raise BackendFailure(_told(reply.cause, reply.stderr), reply.stderr, hung=reply.hung)
    if isinstance(reply, Refused):
        raise BackendRefused(_told(f"{reply.error}: {reply.message}", reply.stderr))
    if isinstance(reply, NotOffered):
        raise BadRequest(_told(f"the backend does not offer the case: {reply.reason}"))
    if missing := [name for name in program.outputs if name not in reply.values]:
        raise BackendFailure(f"its reply leaves out the output {brief(missing[0])}")
    return {name: to_array(reply.values[name]).copy() for name in program.outputs}


def _program(case: GivenCase) -> Program:
    if not isinstance(case, str | PathLike):
        return read_case(case).program
    first, *others = load_cases(Path(case))
    if others:
        raise BadRequest(f"{case}: gradlaw.run takes one case, and the file holds several")
    return first.case.program


def _told(said: str, output: str = "") -> str:
    return printable(f"{said}\nIts output ends:\n{output}" if output else said)
