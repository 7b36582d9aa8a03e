"""A failing case as a few lines of its own library, to paste into a bug report."""

import re
from collections.abc import Iterable
from itertools import groupby

from gradlaw.backends.libraries.table import Table
from gradlaw.backends.loader import table_of
from gradlaw.reports.tensors import runs_of
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import decimal
from gradlaw.spec.words import Words

_MOST_RUNS = 200
_CONSTANTS = {name: f"from math import {name}" for name in ("inf", "nan")}


def _elements(words: Words) -> str:
    """A Python expression for the flat elements."""
    pieces: list[str] = []
    for word, count in runs_of(words):
        number = decimal(words.dtype, word).lower()
        pieces += [f"[{number}] * {count}"] if count > 4 else [f"[{number}]"] * count
    groups = groupby(pieces, key=lambda piece: piece.endswith("]"))
    return " + ".join(
        " + ".join(group).replace("] + [", ", ") if single else " + ".join(group)
        for single, group in groups
    )


def _function(name: str, arguments: Iterable[str], body: list[str], result: str) -> list[str]:
    lines = [*body, f"return {result}"]
    return [f"def {name}({', '.join(arguments)}):", *(f"    {line}" for line in lines)]


def _lines(table: Table, program: Program, steps: Iterable[Step]) -> list[str]:
    lines = []
    for step in steps:
        if step.op in table.rows:
            lines.append(f"{step.out} = {table.spelled(program, step)}")
            continue
        y, cotangent, x = step.names
        lines += _function(f"{y}_of", [x], _lines(table, program, program.between(x, y)), y)
        lines.append(f"({step.out},) = {table.vjp}({y}_of, {x})[1]({cotangent})")
    return lines


def _body(table: Table, program: Program, variant: str) -> list[str]:
    if variant not in table.compilers:
        return _lines(table, program, program.steps)
    # As in the adapters: `vjp` is compiled with the rest, and a tape is read afterwards.
    inside = [step for step in program.steps if table.vjp or step.op != "grad"]
    made = "".join(f"{x.out}, " for x in inside if x.out in program.outputs or not table.vjp)
    function = _function("f", program.inputs, _lines(table, program, inside), f"({made})")
    rest = _lines(table, program, (step for step in program.steps if step not in inside))
    called = f"({made}) = f({', '.join(program.inputs)})"
    return [table.compilers[variant], *function, called, *rest]


def snippet(backend: str, program: Program, shown: str, expected: str) -> str | None:
    """Code that prints the value `shown`. None without a table, or if it would be long."""
    table, (library, _, variant) = table_of(backend), backend.partition(":")
    if table is None or program.refusal():
        return None
    if sum(len(runs_of(x)) for x in program.inputs.values()) > _MOST_RUNS:
        return None
    is_device = library == "torch" and variant not in ("", *table.compilers)
    device, tracked = f', device="{variant}"' * is_device, table.tracked * ("grad" in program.ops)
    lines = []
    for name, x in program.inputs.items():
        elements = _elements(x) or "[]"
        made = table.tensor.format(elements=elements, dtype=x.dtype, shape=x.shape, device=device)
        lines.append(f"{name} = {made}{tracked}")
    code = "\n".join([*lines, *_body(table, program.resolved(negative_axes=True), variant)])
    used = set(re.findall(r"\w+", re.sub(r"\.(inf|nan)\b", "", code)))
    imports = [line for name, line in (_CONSTANTS | {**table.imports}).items() if name in used]
    printed = f"print({shown}{'.tolist()' * (library != 'array-api')})"
    return "\n".join(
        [*dict.fromkeys(imports), code, printed + f"  # expected {expected}" * bool(expected)]
    )
