"""How a snippet names a backend: by its name, or by the way to an Adapter."""

import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.base import Backend
from gradlaw.backends.builtin import Implementation
from gradlaw.backends.loader import table_of
from gradlaw.engine.tensor import IMPLEMENTATIONS
from gradlaw.reports.snippets.code import quoted


class Named(NamedTuple):
    expression: str
    lines: list[str]
    """What must come before it."""


def name_of(backend: str | Backend) -> str | None:
    """Its name on the command line, if it has one. What an Adapter calls itself proves nothing."""
    if isinstance(backend, str):
        return backend
    name = backend.greeting.name
    if isinstance(backend, Implementation):
        return name if IMPLEMENTATIONS.get(name) is backend.kernels else None
    return name if isinstance(backend, Adapter) and backend.is_built_in and table_of(name) else None


def named(backend: str | Backend) -> Named:
    if name := name_of(backend):
        return Named(quoted(name), [])
    found = _global(backend) or (isinstance(backend, Adapter) and _made_again(backend))
    return found or Named("backend", ["# Set `backend` to the Adapter that was checked."])


def _made_again(adapter: Adapter) -> Named | None:
    """As `replace` made it, where no module keeps the result."""
    if not adapter.original:
        return None
    name = name_of(adapter.original)
    original = Named(f"gl.adapter({quoted(name)})", []) if name else _global(adapter.original)
    kernels = {op: found for op, x in adapter.replaced.items() if (found := _global(x))}
    if not original or len(kernels) < len(adapter.replaced):
        return None
    lines = dict.fromkeys(line for x in (original, *kernels.values()) for line in x.lines)
    made = original.expression
    for kinds in (False, True):
        chosen = (op for op in kernels if (op not in adapter.for_floats) == kinds)
        if arguments := [f"{op}={kernels[op].expression}" for op in chosen]:
            made += f".replace({', '.join(arguments + ['kinds=True'] * kinds)})"
    return Named("backend", [*lines, f"backend = {made}"])


def _global(thing: object) -> Named | None:
    """From the first public module that holds it. One is listed when it has run to its end."""
    homes = sorted(sys.modules.items(), key=lambda item: "._" in f".{item[0]}")
    for module, home in homes:
        variables = vars(home) if type(home) is ModuleType else {}  # any other may be lazy
        for name in [x for x, value in list(variables.items()) if value is thing and x != "_"]:
            if home is sys.modules["__main__"]:
                return Named(name, [f"# Paste this where `{name}` is defined."])
            if lines := _import(module, name, variables.get("__file__")):
                return Named(name, lines)
    return None


def _import(module: str, name: str, file: str | None) -> list[str]:
    parts = module.split(".")
    if not file or not all(map(str.isidentifier, parts)):
        return []
    path, line = Path(file).absolute(), f"from {module} import {name}"
    folders = path.parents[len(parts) - (path.stem != "__init__") :]
    if not folders or path.is_relative_to(sys.prefix):
        return [line]
    folder = folders[0].relative_to(Path.cwd()) if folders[0].is_relative_to(Path.cwd()) else None
    return [f"sys.path.insert(0, {quoted((folder or folders[0]).as_posix())})", line]
