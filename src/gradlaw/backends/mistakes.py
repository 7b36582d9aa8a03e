"""What to tell the author of an Adapter: where it raised, and what it has got wrong."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gradlaw.backends.base import BackendFailure
from gradlaw.spec.program import Step

_MOST_LINES, _MOST_CHARACTERS = 40, 4000


def whole_message(error: Exception) -> str:
    """With the notes that were added to it, and the adapter's file and line."""
    text = "\n".join([str(error).strip(), *map(str, getattr(error, "__notes__", ()))]).rstrip()
    return "\n".join([_shortened(text), *_place(error)])


def _shortened(text: str) -> str:
    """A compiler's log may give the cause first or last, so the middle goes."""
    lines, half = text.split("\n"), _MOST_LINES // 2
    if len(lines) > _MOST_LINES:
        left_out = f"[{len(lines) - _MOST_LINES + 1:,} lines are left out]"
        text = "\n".join([*lines[:half], left_out, *lines[1 - half :]])
    half = _MOST_CHARACTERS // 2
    return f"{text[:half]} [...] {text[-half:]}" if len(text) > _MOST_CHARACTERS else text


def _place(error: Exception) -> list[str]:
    """The last line that ran in the file which gradlaw called. A built-in adapter has none."""
    frames = list(traceback.walk_tb(error.__traceback__))
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    last = max(at for at, name in enumerate(modules) if name.startswith("gradlaw.backends."))
    if modules[last].startswith("gradlaw.backends.libraries.") or not frames[last + 1 :]:
        return []
    file = frames[last + 1][0].f_code.co_filename
    frame, line = next(x for x in reversed(frames) if x[0].f_code.co_filename == file)
    path = Path(file).relative_to(Path.cwd()) if Path(file).is_relative_to(Path.cwd()) else file
    return [f"Raised at {path}:{line}, in {frame.f_code.co_name}."]


def mistake(said: str) -> BackendFailure:
    """It is no refusal, and so never passes for one."""
    return BackendFailure(f"the adapter has a mistake: {said}")


def require_signature(
    kernel: Callable[..., Any], step: Step, operands: Sequence[Any], parameters: Mapping[str, Any]
) -> None:
    try:
        signature = inspect.signature(kernel, follow_wrapped=False)
    except ValueError:  # a compiled function need not tell
        return
    try:
        signature.bind(*operands, **parameters)
    except TypeError as error:
        op = step.declaration
        taken = [f"{'*' * (op.arity is None)}{x.name}" for x in op.operands]
        called = ", ".join([*taken, *(f"{name}=..." for name in parameters)])
        raise mistake(
            f'ops["{step.op}"] takes {signature}, and is called with ({called}): {error}'
        ) from None


def pullback_of(returned: Any) -> Any:
    if isinstance(returned, tuple | list) and len(returned) == 2 and callable(returned[1]):
        return returned[1]
    raise mistake(f"vjp must return a pair (result, pullback), and returned {_kind(returned)}")


def gradient_of(returned: Any) -> Any:
    if isinstance(returned, tuple | list) and len(returned) == 1:
        return some(returned[0], "the pullback")
    raise mistake(
        f"the pullback must return a tuple of one gradient, (dx,), and returned {_kind(returned)}"
    )


def tangent_of(returned: Any) -> Any:
    if isinstance(returned, tuple | list) and len(returned) == 2:
        return some(returned[1], "jvp")
    raise mistake(f"jvp must return a pair (result, tangent), and returned {_kind(returned)}")


def part_of(returned: Any, at: int, op: str) -> Any:
    if isinstance(returned, tuple | list) and at < len(returned):
        return returned[at]
    raise mistake(
        f'ops["{op}"] must return the elements and the scales, and returned {_kind(returned)}'
    )


def some(returned: Any, source: str) -> Any:
    if returned is None:
        raise mistake(f"{source} returned None, not a tensor")
    return returned


def _kind(value: object) -> str:
    name = type(value).__name__
    if isinstance(value, tuple | list):
        return f"a {name} of {len(value)}"
    return "None" if value is None else f"one {name}"
