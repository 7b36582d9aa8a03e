"""Snapshots: a result's words, in a .safetensors file beside the test."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from gradlaw.diff.comparison import Allowance
from gradlaw.files.fields import require_version
from gradlaw.files.safetensors import read_safetensors, safetensors_bytes
from gradlaw.files.stored import Stored
from gradlaw.files.tensor_files import reading
from gradlaw.files.text import printable, write_bytes
from gradlaw.gate.environment import differences, environment
from gradlaw.spec.errors import BadCase, BadRequest, brief
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.testing.assertions import mismatch
from gradlaw.testing.leaves import leaves

_LONGEST_STEM = 100
_ENVIRONMENT = "environment."


def folder_for(test_file: Path) -> Path:
    return test_file.parent / "snapshots" / test_file.stem


def stem_for(name: str) -> str:
    """A file's name on any system. Names that had to be changed, or have capitals, stay apart."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:_LONGEST_STEM]
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return plain if plain == name else f"{plain}-{digest[:8]}"


@dataclass
class Snapshot:
    folder: Path
    stem: str
    updates: bool
    _taken: set[str | None] = field(default_factory=set)

    def __call__(self, value: object, name: str | None = None, *, any_nan: bool = True) -> None:
        """Asserts that `value` has the stored words. A test names each snapshot after its first."""
        __tracebackhide__ = True
        if name in self._taken:
            raise BadCase(f"this test has a snapshot named {brief(name)} already; name each one")
        self._taken.add(name)
        stem = self.stem if name is None else f"{self.stem}.{stem_for(name)}"
        path, tensors = self.folder / f"{stem}.safetensors", leaves(value)
        try:
            complaint = _complaint(path, tensors, Allowance(any_nan))
        except BadRequest as error:
            if not self.updates or "upgrade gradlaw" in str(error):
                raise
            complaint = str(error)
        if complaint and self.updates:
            metadata = {f"{_ENVIRONMENT}{key}": text for key, text in environment().items()}
            metadata = {"gradlaw": str(FORMAT_VERSION), **metadata}
            write_bytes(path, [safetensors_bytes(tensors, metadata)])
        elif complaint:
            raise AssertionError(f"{complaint}\n`pytest --gradlaw-update` writes {path}")


def _complaint(path: Path, tensors: dict[str, Stored], allowance: Allowance) -> str:
    if not path.exists():
        return "there is no snapshot yet"
    with reading(path):
        stored, metadata = read_safetensors(path)
        version = str(metadata.get("gradlaw", ""))
        require_version({"gradlaw": int(version) if version.isdecimal() else version or None})
        found = mismatch(tensors, stored, allowance)
    if not found:
        return ""
    then = {
        key.removeprefix(_ENVIRONMENT): str(text)
        for key, text in metadata.items()
        if key.startswith(_ENVIRONMENT)
    }
    changed = "; ".join(differences(then, environment())) or "the same as the snapshot's"
    return printable(f"the words are not the snapshot's\n{found}\nenvironment: {changed}")
