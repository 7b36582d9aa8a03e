"""Reads the notes that say why each survivor survives."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from mutation.forking import HarnessError

KINDS = ("equivalent", "guard", "gap")


class Note(NamedTuple):
    kind: str
    why: str


def read_notes(folder: Path) -> dict[str, Note]:
    """The note on each mutant, by its name."""
    notes: dict[str, Note] = {}
    for path in sorted(folder.glob("*.toml")):
        try:
            for entry in tomllib.loads(path.read_text("utf-8-sig"))["note"]:
                note = Note(entry["kind"], entry["why"].strip())
                if note.kind not in KINDS or not note.why:
                    raise ValueError(f"a note needs a reason, and a kind among {', '.join(KINDS)}")
                for name in entry["mutants"]:
                    if name in notes:
                        raise ValueError(f"there are two notes on {name}")
                    notes[name] = note
        except KeyError as missing:
            raise HarnessError(f"{path}: the key {missing} is missing") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise HarnessError(f"{path}: {error}") from None
    return notes
