"""Snapshots: a result's words, in a .safetensors file beside the test."""

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gradlaw.diff.comparison import Allowance
from gradlaw.fast.arrays import as_float64
from gradlaw.files.stored import Stored
from gradlaw.files.tensor_files import reading
from gradlaw.files.text import printable
from gradlaw.gate.environment import environment
from gradlaw.reports.saved_cases import FOLDER
from gradlaw.spec.errors import BadCase, BadRequest, brief
from gradlaw.testing.assertions import mismatch, whole_ulps
from gradlaw.testing.leaves import leaves
from gradlaw.testing.pins import changed_environment, read_pins, write_pins

_LONGEST_STEM = 100


def folder_for(test_file: Path) -> Path:
    return test_file.parent / "snapshots" / test_file.stem


def stem_for(name: str) -> str:
    """A file's name on any system. Names that had to be changed, or have capitals, stay apart."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:_LONGEST_STEM]
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return plain if plain == name else f"{plain}-{digest[:8]}"


def kind_of_machine() -> str:
    """Its system and its vector instructions, by which libraries choose their kernels."""
    found = environment()
    features = hashlib.sha256(found.get("features", "").encode()).hexdigest()[:8]
    return f"{found['system'].lower().replace(' ', '-')}-{features}"


@dataclass
class Snapshot:
    folder: Path
    stem: str
    updates: bool
    mismatches: list[str] | None = None
    """Where they are kept until the test ends. Without it, the first is raised at once."""
    written: list[str] = field(default_factory=list)
    _taken: set[str | None] = field(default_factory=set)

    def __call__(
        self,
        value: object,
        name: str | None = None,
        *,
        any_nan: bool = True,
        ulps: int | None = None,
        per_machine: bool | str = False,
    ) -> None:
        """Asserts that `value` has the stored words. A test names each snapshot after its first.

        `ulps` lets numbers lie that far from them. `per_machine` keeps a file for each kind of
        processor, or for each name that it is given.
        """
        __tracebackhide__ = True
        if name in self._taken:
            raise BadCase(f"this test has a snapshot named {brief(name)} already; name each one")
        self._taken.add(name)
        machine = (
            stem_for(per_machine)
            if isinstance(per_machine, str)
            else kind_of_machine()
            if per_machine
            else ""
        )
        stem = self.stem if name is None else f"{self.stem}.{stem_for(name)}"
        path, tensors = self.folder / machine / f"{stem}.safetensors", leaves(value)
        try:
            allowance = Allowance(any_nan, None if ulps is None else whole_ulps(ulps))
            complaint = _complaint(path, tensors, allowance)
        except BadRequest as error:
            if not self.updates or "upgrade gradlaw" in str(error):
                raise
            complaint = str(error)
        if complaint and self.updates:
            said = f"rewrote {path}: {complaint}" if path.exists() else f"wrote {path}"
            write_pins(path, tensors)
            self.written.append(printable(said))
        elif complaint:
            got = FOLDER / "snapshots" / self.folder.name / machine / path.name
            said = f"{complaint}\n{_saved(tensors, got, path)}\n"
            said += f"`pytest --gradlaw-update` writes {path}"
            if self.mismatches is None:
                raise AssertionError(said)
            self.mismatches.append(said)

    def raise_mismatches(self) -> None:
        __tracebackhide__ = True
        if self.mismatches:
            said, self.mismatches = "\n\n".join(self.mismatches), []
            raise AssertionError(said)


def _saved(tensors: Mapping[str, Stored], got: Path, path: Path) -> str:
    try:
        write_pins(got, tensors)
    except BadRequest as error:
        return f"what it got was not saved: {error}"
    compared = shlex.join(["gradlaw", "diff", str(path), str(got)])
    return f"to see more: {compared}" if path.exists() else f"what it got is in {got}"


@np.errstate(all="ignore")
def _largest_gap(tensors: Mapping[str, Stored], stored: Mapping[str, Stored]) -> list[str]:
    gaps = {}
    for name, x in tensors.items():
        if (
            x.dtype
            and name in stored
            and (x.kind, x.shape) == (stored[name].kind, stored[name].shape)
        ):
            gap = np.abs(as_float64(x.loaded()) - as_float64(stored[name].loaded()))
            gaps[name] = np.max(gap, initial=0, where=np.isfinite(gap))
    worst = max(gaps, key=gaps.__getitem__, default="")
    return (
        [f"largest absolute error: {gaps[worst]:.3g}{f', in {worst}' * bool(worst)}"]
        if gaps.get(worst)
        else []
    )


def _complaint(path: Path, tensors: Mapping[str, Stored], allowance: Allowance) -> str:
    if not path.exists():
        return "there is no snapshot yet"
    with reading(path):
        stored, metadata = read_pins(path)
        if not (found := mismatch(tensors, stored, allowance)):
            return ""
        within = "" if allowance.ulps is None else f"within {allowance.ulps:,} ULP of "
        lines = [f"the words are not {within}the snapshot's", found, *_largest_gap(tensors, stored)]
    return printable("\n".join([*lines, changed_environment(metadata)]))
