"""The named clauses of the normative text. Each is a heading of the form ### `area.name`."""

import re
from functools import cache
from importlib.resources import files

_HEADING = re.compile(r"^### `([\w.]+)`\n\n(.+?)(?:\n\n|\n\Z)", re.MULTILINE | re.DOTALL)
_READING_ORDER = (
    "numbers.md",
    "tensors.md",
    "gradients.md",
    "ops.md",
    "functions.md",
    "masks.md",
    "rows.md",
    "layers.md",
    "accelerators.md",
    "protocol.md",
    "verdicts.md",
)


def _place(page: str) -> tuple[int, str]:
    return (*_READING_ORDER, page).index(page), page


@cache
def _pages() -> dict[str, dict[str, str]]:
    folder = files("gradlaw.spec")
    names = sorted(
        (each.name for each in folder.iterdir() if each.name.endswith(".md")), key=_place
    )
    return {
        name: dict(_HEADING.findall((folder / name).read_text(encoding="utf-8"))) for name in names
    }


@cache
def clauses() -> dict[str, str]:
    """Each clause's first paragraph, which states it in brief."""
    return {
        name: " ".join(paragraph.split())
        for page in _pages().values()
        for name, paragraph in page.items()
    }


def statement(name: str) -> str:
    return clauses().get(name, "")


def page_of(name: str) -> str:
    return next(page for page, found in _pages().items() if name in found)
