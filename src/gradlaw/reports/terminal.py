"""Printing. Text is never read as markup, so a backend's words stay words."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from gradlaw.files.text import printable
from gradlaw.spec.errors import GradlawError

INTERRUPTED = 130
"""The exit status after Ctrl-C."""

_STYLES = {
    r"\b(violation|error|FAILED|broken|^changed)\b": "bold red",
    r"\b(exact|PASSED)\b(?!  ?\w*words)": "green",
    r"\ballowed\b": "cyan",
    r"\b(inconclusive|unsupported)\b": "yellow",
}


def show(text: str, styles: Mapping[str, str] = _STYLES) -> None:
    styled = Text(printable(text))
    for pattern, style in styles.items():
        styled.highlight_regex(re.compile(pattern, re.MULTILINE), style)
    Console(soft_wrap=True).print(styled)


def warn(text: str) -> None:
    print(f"gradlaw: {printable(text)}", file=sys.stderr)


def reason_of(ending: BaseException) -> str:
    """Why a command ended early."""
    if isinstance(ending, KeyboardInterrupt):
        return "it was interrupted"
    if isinstance(ending, GradlawError | MemoryError):
        return str(ending) or "this machine's memory ran out"
    return f"gradlaw itself failed, with {ending!r}"


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """On standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
