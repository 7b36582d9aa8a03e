"""The lines that every report is made of."""

import textwrap
from collections.abc import Mapping

from gradlaw.spec.verdicts import Verdict

WIDTH = 100


def wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=label, subsequent_indent=" " * len(label))


def counted(counts: Mapping[Verdict, int]) -> str:
    return ", ".join(f"{counts[v]:,} {v}" for v in Verdict if counts.get(v)) or "none"


def row(label: str, text: str) -> str:
    return f"  {label:<9} {text}"
