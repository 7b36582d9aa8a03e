"""The control run: every killer must pass on the unmutated code.

It also finds what each killer costs, and which statements it reaches. A probe before each
statement is several times cheaper than tracing.
"""

import ast
import builtins
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mutation.forking import Clock, Died, HarnessError, in_forks
from mutation.killers import Killers

_MOST_SECONDS = 120


@dataclass(frozen=True)
class Control:
    statements: list[tuple[str, str, int]]
    """The file, scope and line of each statement in a function."""
    on_import: int
    """Bit i is set if importing runs statement i."""
    reach: dict[str, int]
    """The same for each killer."""
    seconds: dict[str, float]


class _Probes:
    def __init__(self) -> None:
        self.statements: list[tuple[str, str, int]] = []

    def add(self, node: ast.AST, file: str, scope: tuple[str, ...], in_function: bool) -> None:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not in_function:
            scope, in_function = (*scope, node.name), isinstance(node, ast.FunctionDef)
        for child in ast.iter_child_nodes(node):
            self.add(child, file, scope, in_function)
        for name, block in ast.iter_fields(node) if in_function else ():
            if isinstance(block, list) and block and isinstance(block[0], ast.stmt):
                probed = [s for x in block for s in (*self.probe(x, file, ".".join(scope)), x)]
                setattr(node, name, probed)

    def probe(self, statement: ast.stmt, file: str, scope: str) -> list[ast.stmt]:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            return []  # a docstring must stay first
        self.statements.append((file, scope, statement.lineno))
        return ast.parse(f"__reached__[{-len(self.statements)}] = {ord('1')}").body


def _taken(reached: bytearray) -> int:
    bits, reached[:] = int(reached, 2), b"0" * len(reached)
    return bits


def _measure(killers: Killers, names: Sequence[str], reached: bytearray, clock: Clock) -> list:
    measured = []
    for name in names:
        clock.start(name, _MOST_SECONDS)
        started = time.process_time()
        passed = killers.passes(name)
        measured.append((name, passed, _taken(reached), time.process_time() - started))
    return measured


def run_control(killers: Killers, names: Sequence[str], jobs: int) -> Control:
    snapshot, probes, probed = killers.snapshot, _Probes(), {}
    for file, text in snapshot.targets().items():
        tree = ast.parse(text)
        probes.add(tree, file, (), in_function=False)
        probed[file] = snapshot.compile(file, tree)
    reached = vars(builtins)["__reached__"] = bytearray(b"0" * len(probes.statements))
    # A cache hides the code that fills it from later killers, so each op and format starts afresh.
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        groups.setdefault(tuple(name.split()[-2:]), []).append(name)
    snapshot.forget(probed)
    killers.unload()
    killers.load()
    control = Control(probes.statements, _taken(reached), {}, {})
    tasks = ((key, partial(_measure, killers, group, reached)) for key, group in groups.items())
    for _, measured in in_forks(tasks, jobs):
        if isinstance(measured, Died):
            raise HarnessError(f"`{measured.phase}` does not finish on the unmutated code")
        for name, passed, reach, seconds in measured:
            if not passed:
                raise HarnessError(f"`{name}` fails on the unmutated code")
            control.reach[name], control.seconds[name] = reach, seconds
    snapshot.forget({file: snapshot.compile(file, x) for file, x in snapshot.targets().items()})
    killers.unload()
    killers.load()
    return control
