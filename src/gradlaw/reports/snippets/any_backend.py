"""A program as a case for `gradlaw.run`, which serves every backend."""

from functools import partial
from pathlib import Path

from gradlaw.backends.base import Backend
from gradlaw.reports.snippets.code import Calls, listed, quoted
from gradlaw.reports.snippets.names import name_of, named
from gradlaw.spec.formats import Format
from gradlaw.spec.program import FORMAT_VERSION, Program
from gradlaw.spec.rounding import decimal


class GradlawCalls(Calls):
    refusal = "gl.BackendRefused"

    def __init__(self, backend: str | Backend, program: Program, saved: Path | None) -> None:
        expression, lines = named(backend)
        case = quoted(saved.as_posix()) if saved else "case"
        self.imports, self.setup = {}, [*lines, *([] if saved else _case(program))]
        self._call, self._can_be_stopped = f"got = gl.run({expression}, {case}", name_of(backend)
        self.steps = [f"{self._call})"]

    def tensor(self, name: str) -> str:
        return f"got[{quoted(name)}]"

    def words(self, name: str, dtype: Format) -> str:
        return f"{self.tensor(name)}.view(np.uint{dtype.bits})"

    def format(self, dtype: Format) -> str:
        return quoted(dtype.name)

    def watched(self, lines: list[str], timeout: float) -> list[str]:
        if not self._can_be_stopped:
            return super().watched(lines, timeout)
        return [x.replace(self._call, f"{self._call}, timeout={timeout:g}") for x in lines]


def _element(dtype: Format, word: int) -> str:
    if dtype.is_finite(word):
        return decimal(dtype, word)
    has_payload = dtype.is_nan(word) and word != dtype.nan
    return quoted(dtype.hex(word) if has_payload else decimal(dtype, word).lower())


def _literal(value: object) -> str:
    """Python for a part of a case. JSON's own text would have `null` and `true`."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {_literal(x)}" for key, x in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return quoted(value) if isinstance(value, str) else repr(value)


def _case(program: Program) -> list[str]:
    inputs = [
        f'{quoted(name)}: {{"dtype": "{x.dtype}", "shape": {list(x.shape)},'
        f' "data": {listed(x, partial(_element, x.dtype))}}}'
        for name, x in program.inputs.items()
    ]
    steps = [_literal(step.to_json()) for step in program.steps]
    rest = f'"steps": steps, "outputs": {_literal(program.outputs)}'
    return [
        "inputs = {" + ",\n          ".join(inputs) + "}",
        "steps = [" + ",\n         ".join(steps) + "]",
        f'case = {{"gradlaw": {FORMAT_VERSION}, "inputs": inputs, {rest}}}',
    ]
