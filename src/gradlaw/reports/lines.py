"""The lines that every report is made of."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gradlaw.backends.base import Greeting
from gradlaw.files.text import printable
from gradlaw.spec.errors import several as several
from gradlaw.spec.verdicts import Verdict

WIDTH = 100


def wrapped(label: str, text: str, width: int = WIDTH) -> list[str]:
    return textwrap.wrap(text, width, initial_indent=label, subsequent_indent=" " * len(label))


def counted(counts: Mapping[Any, int], order: Iterable[Any] = Verdict) -> str:
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in order if counts.get(kind)) or "none"


def backend_title(name: str, greeting: Greeting) -> str:
    title = " ".join(filter(None, [name, greeting.version]))
    return f"{title} on {greeting.device}" if greeting.device else title


def joined(sections: Iterable[Sequence[str]]) -> str:
    """A name from a file may hold anything, so each line is made safe for a terminal."""
    safe = ([printable(line).replace("\n", "\\n") for line in lines] for lines in sections)
    return "\n\n".join("\n".join(lines) for lines in safe if lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def row(label: str, text: str) -> str:
    return f"  {label:<9} {text}"


def in_roundoffs(error: float) -> str:
    return format(error, ".1f" if error < 100 else ",.0f" if error < 1e5 else ".0e")
