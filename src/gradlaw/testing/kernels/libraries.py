"""Which library a user's function is written for."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

from gradlaw.testing.kernels.runners import Runner

LIBRARIES = ("torch", "jax", "numpy")
_RUNNERS = {"torch": "TorchRunner", "jax": "JaxRunner"}


def runner_class(library: str) -> type[Runner]:
    if library not in _RUNNERS:
        return Runner
    module = import_module(f"gradlaw.testing.kernels.{library}_runner")
    found: type[Runner] = getattr(module, _RUNNERS[library])
    return found


def library_of(thing: object) -> str:
    owner = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return str(owner).partition(".")[0].replace("jaxlib", "jax")


def library_of_a_tensor(tensor: object) -> str:
    return next((x for x in map(library_of, type(tensor).__mro__) if x in LIBRARIES), "numpy")


def _parts(function: Any) -> Iterator[object]:
    """What a callable is made by, and what its code refers to."""
    if isinstance(function, partial):
        yield from _parts(function.func)
        return
    owner = getattr(function, "__self__", function)
    yield from (function, *(owner if isinstance(owner, type) else type(owner)).__mro__)
    with contextlib.suppress(TypeError, ValueError):
        names = inspect.getclosurevars(function)
        yield from (*names.nonlocals.values(), *names.globals.values())


def named_by(function: Any) -> list[str]:
    return [x for x in LIBRARIES if x in set(map(library_of, _parts(function)))]


def candidates(function: Any) -> list[str]:
    """The likeliest first. numpy's name alone says little, since most files import it."""
    named = named_by(function)
    loaded = (
        [] if len(named) == 1 and named != ["numpy"] else [x for x in LIBRARIES if x in sys.modules]
    )
    return list(dict.fromkeys([*named, *loaded]))


def is_compiled(function: Any) -> bool:
    """By torch.compile."""
    marks = ("_torchdynamo_orig_callable", "_orig_mod")
    return any(hasattr(x, mark) for x in _parts(function) if callable(x) for mark in marks)


def name_of(function: Any) -> str:
    if isinstance(function, partial):
        return name_of(function.func)
    owner = getattr(function, "__self__", None)
    named = owner if isinstance(owner, type) and function.__name__ == "apply" else function
    return str(getattr(named, "__name__", type(named).__name__))
