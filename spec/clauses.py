"""The named clauses of the normative text. Each is a heading of the form ### `area.name`."""

import re
from functools import cache
from importlib.resources import files

_HEADING = re.compile(r"^### `([\w.]+)`\n\n(.+?)(?:\n\n|\n\Z)", re.MULTILINE | re.DOTALL)


@cache
def clauses() -> dict[str, str]:
    """Each clause's first paragraph, which states it in brief."""
    pages = sorted(files("gradlaw.spec").iterdir(), key=lambda page: page.name)
    return {
        name: " ".join(paragraph.split())
        for page in pages
        if page.name.endswith(".md")
        for name, paragraph in _HEADING.findall(page.read_text(encoding="utf-8"))
    }


def statement(name: str) -> str:
    return clauses().get(name, "")
