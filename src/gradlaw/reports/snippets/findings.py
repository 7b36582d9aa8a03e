"""Chooses the snippet for a finding: the first form that exists and is short."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import DEFAULT_TIMEOUT
from gradlaw.laws.judge.distances import flat_words
from gradlaw.reports.snippets import assertions
from gradlaw.reports.snippets.any_backend import GradlawCalls
from gradlaw.reports.snippets.code import Calls, quoted, script
from gradlaw.reports.snippets.library import library_calls
from gradlaw.reports.snippets.names import name_of, named
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Fault

_MOST_RUNS = 200
_MOST_CHARACTERS = 2400

Ending = Callable[[Calls], list[str]]
"""The lines from a program's steps on."""


def failure_snippet(
    backend: str | Backend,
    program: Program,
    fault: Fault,
    *,
    saved: Path | None,
    rerun: Mapping[str, object],
    timeout: float = DEFAULT_TIMEOUT,
) -> str:
    """`saved` is the case's file, and `rerun` the options of a `gradlaw.check` that finds it."""

    def ending(calls: Calls) -> list[str]:
        if fault.aspect is Aspect.SIGNATURE:
            return assertions.of_signature(calls, program, fault.name)
        if fault.actual:
            wanted = assertions.allowed_by(fault)
            return assertions.of_element(calls, program, fault.name, fault.position, wanted)
        return assertions.of_reply(calls, program, fault.aspect, timeout)

    # No one element shows a broken claim, or what the errors of all of them do.
    is_shown = not (fault.aspect is Aspect.CLAIM or fault.aspect.is_measured)
    return (is_shown and _short(backend, program, saved, ending)) or rerun_snippet(backend, rerun)


def change_snippet(
    backend: str | Backend,
    program: Program,
    name: str,
    position: int,
    word: int,
    *,
    saved: Path | None,
) -> str:
    """Asserts that an element still has its locked word. Unless it is saved, a case is printed."""
    dtype = program.signatures[name].dtype
    # As in a lock, every NaN is one, except from an op that only moves or selects words.
    is_any_nan = dtype.is_nan(word) and not program.ops.issubset(CONVENTIONS["nan_payload"].ops)
    wanted = assertions.any_nan(dtype) if is_any_nan else assertions.one_word(dtype, word)

    def ending(calls: Calls) -> list[str]:
        return assertions.of_element(calls, program, name, position, wanted)

    if found := _short(backend, program, saved, ending):
        return found
    calls = next(_forms(backend, program, [saved]))
    return script([*calls.setup, *ending(calls)], calls.imports)


def rerun_snippet(backend: str | Backend, options: Mapping[str, object]) -> str:
    """Asserts that `gradlaw.check` passes with these options."""
    expression, lines = named(backend)
    given = {name: x for name, x in options.items() if x is not None and x is not False}
    arguments = ", ".join([expression, *(f"{name}={_option(x)}" for name, x in given.items())])
    return script([*lines, f"report = gl.check({arguments})", "assert report.passed, report"], {})


def command_snippet(command: Sequence[str]) -> str:
    """Asserts that one of gradlaw's commands passes, for a fault that no one element shows."""
    call = f"subprocess.run([sys.executable, {_option(['-m', *command])[1:]}, check=True)"
    return f"import subprocess\nimport sys\n{call}"


def _option(value: object) -> str:
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{', '.join(map(_option, value))}]"
    if isinstance(value, PathLike):
        return quoted(Path(value).as_posix())
    return repr(value) if isinstance(value, int | float) else quoted(str(value))


def _short(
    backend: str | Backend, program: Program, saved: Path | None, ending: Ending
) -> str | None:
    words = map(flat_words, program.inputs.values())
    runs = sum(1 + np.count_nonzero(x[1:] != x[:-1]) for x in words)
    sources = [*([None] if runs <= _MOST_RUNS else []), *([saved] if saved else [])]
    for calls in _forms(backend, program, sources):
        if sum(map(len, lines := [*calls.setup, *ending(calls)])) <= _MOST_CHARACTERS:
            return script(lines, calls.imports)
    return None


def _forms(backend: str | Backend, program: Program, sources: list[Path | None]) -> Iterator[Calls]:
    """A source is the file to load the case from, or None to print it."""
    if name := name_of(backend):
        yield from filter(None, (library_calls(name, program, source) for source in sources))
    yield from (GradlawCalls(backend, program, source) for source in sources)
