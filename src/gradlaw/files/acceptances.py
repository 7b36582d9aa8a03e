"""Acceptances as text: in an option, in a table of reasons, and in a file of their own."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomlkit

from gradlaw.files.fields import member, only_known, require_version, within
from gradlaw.files.text import read_text, write_text
from gradlaw.files.toml_text import flattened, parse_toml, spelled_safely, table
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadCase, brief, unknown
from gradlaw.spec.families import CHECKED_OPS
from gradlaw.spec.formats import EVERY_DTYPE, format_named
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.symptoms import (
    DIRECTIONS,
    EXTREMES,
    UNITS,
    Acceptance,
    Kind,
    Pattern,
    Symptom,
    Trait,
)

_NAMES = {"op": (*CHECKED_OPS, PROGRAM), "format": tuple(EVERY_DTYPE), "direction": DIRECTIONS}
_KINDS = [kind for kind in Kind if kind is not Kind.CLAIM]
_HEADING = "Known failures, for `gradlaw check --accepted`. Anything worse or else fails."


def read_acceptance(text: str) -> Acceptance:
    """It is a pattern unless it has an op, a format, a direction, a kind and that kind's size."""
    place, *details = (part.strip() for part in text.lower().split(":"))
    parts = [*place.split("."), "*", "*"][: max(3, place.count(".") + 1)]
    if len(parts) > len(_NAMES):
        raise BadCase(f"{brief(place)} is no OP.FORMAT.DIRECTION")
    if not _is_wild(parts[1]):
        parts[1] = format_named(parts[1]).name
    for part, (what, names) in zip(parts, _NAMES.items(), strict=True):
        if not any(fnmatchcase(name, part) for name in names):
            raise BadCase(unknown(what, part, names))
    if details and details[0] not in _KINDS:
        raise BadCase(unknown("kind of failure", details[0], _KINDS))
    (op, dtype, direction), kind = parts, Kind(details.pop(0)) if details else None
    if kind is None or any(map(_is_wild, parts)) or (kind in UNITS and not details):
        if details:
            raise BadCase(f"{brief(text)}: a size or a trait needs one op, format and direction")
        return Pattern(op, dtype, direction, kind)
    size = _size(details.pop(0), UNITS[kind]) if kind in UNITS else 0
    return Symptom(op, format_named(dtype), direction, kind, size, _traits(details))


def _is_wild(part: str) -> bool:
    return not set("*?[").isdisjoint(part)


def _size(text: str, unit: str) -> float:
    fraction = "" if unit == "ulp" else r"(\.[0-9]+)?(e[+-][0-9]{1,2})?"
    if not (number := re.fullmatch(rf"([0-9]{{1,20}}{fraction}) ?{unit}", text)):
        raise BadCase(f"{brief(text)} is no size of this kind, as 61{unit} is")
    return float(number[1]) if fraction else int(number[1])


def _traits(names: Iterable[str]) -> frozenset[Trait]:
    traits = set()
    for name in names:
        if name not in list(Trait):
            raise BadCase(unknown("trait", name, Trait))
        traits |= {Trait(name), *EXTREMES} if name == Trait.NONFINITE else {Trait(name)}
    return frozenset(traits)


def read_symptom(text: str) -> Symptom:
    if isinstance(symptom := read_acceptance(text), Pattern):
        raise BadCase(
            f"{brief(text)} does not say which failure is accepted, and at what size, as"
            " exp.float32.forward:value:61ulp does; each finding lists what it is known as"
        )
    return symptom


def checked_reason(name: str, reason: object) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise BadCase(f"the violation in {brief(name)} needs a written reason")
    return reason.strip()


def read_options(given: Iterable[str]) -> dict[Acceptance, str]:
    """Of `--accept`."""
    pairs = (each.partition("=") for each in given)
    return {read_acceptance(name): checked_reason(name, reason) for name, _, reason in pairs}


def read_reasons(entries: Mapping[str, object]) -> dict[Acceptance, str]:
    reasons: dict[Acceptance, str] = {}
    for name, reason in flattened(entries).items():
        with within(name):
            reasons[read_symptom(name)] = checked_reason(name, reason)
    return reasons


def load_acceptances(path: Path) -> dict[Acceptance, str]:
    return parse_acceptances(read_text(path), str(path))


def parse_acceptances(text: str, name: str) -> dict[Acceptance, str]:
    return parse_toml(text, name, _read_file)


def _read_file(document: dict[str, Any]) -> dict[Acceptance, str]:
    require_version(document)
    if "corpus" in document:
        raise BadCase("this is a lock, and not a file of acceptances")
    only_known(document, ("gradlaw", "accepted"))
    entries = member(document, "accepted", dict, {})
    with within("accepted"):
        return read_reasons(entries)


def add_acceptances(path: Path, added: Mapping[Acceptance, str]) -> None:
    """What the file holds stays as it is, with its comments."""
    text = read_text(path) if path.exists() else table("", _HEADING, {"gradlaw": FORMAT_VERSION})
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    entries = document.setdefault("accepted", tomlkit.table())
    entries.update({str(name): spelled_safely(reason) for name, reason in added.items()})
    write_text(path, tomlkit.dumps(document))
