"""Copies a starter backend out of the package."""

import os
from pathlib import Path

from gradlaw.files.text import require_writable, write_text
from gradlaw.spec.errors import BadRequest, unknown

_TEMPLATES = Path(__file__).parent.parent / "starters"
_FILES = {
    "python": ("backend.py",),
    "c": ("case.h", "main.c", "ops.c"),
    "rust": ("Cargo.toml", "rustfmt.toml", "src/json.rs", "src/main.rs", "src/ops.rs"),
}


def write_starter(language: str, folder: Path) -> list[Path]:
    """Writes every file of the starter, or none if one of them is already there."""
    if language not in _FILES:
        raise BadRequest(unknown("language", language, _FILES))
    names = ("README.md", *_FILES[language])
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise BadRequest(
            f"{folder} already has {', '.join(taken)}; nothing was written. Name another folder"
        )
    for name in names:
        require_writable(folder / name)
    for name in names:
        write_text(folder / name, (_TEMPLATES / language / name).read_text("utf-8"))
    return [folder / name for name in names]


def first_commands(language: str) -> list[str]:
    """The first shell block of the starter's README."""
    readme = (_TEMPLATES / language / "README.md").read_text("utf-8")
    return readme.split("```sh\n")[1].split("```")[0].splitlines()
