"""Profiles as TOML: commented for people, and versioned."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from gradlaw.files.fields import member, only_known, require_version, typed, within
from gradlaw.files.text import read_text
from gradlaw.files.toml_text import parse_toml, table
from gradlaw.spec.clauses import statement
from gradlaw.spec.conventions import CONVENTIONS, most_ulps
from gradlaw.spec.errors import BadCase, BadRequest, brief, unknown
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import FORMATS, Format, format_named
from gradlaw.spec.profile import EXACT, SPEC, Profile, Scope
from gradlaw.spec.program import FORMAT_VERSION

_FIELDS = ("gradlaw", "backend", "version", "device", "conventions", "ulps", "measured")


def chosen_profile(profile: str | PathLike[str] | None, *, exact: bool) -> Profile | None:
    if exact and profile is not None:
        raise BadRequest("--exact and --profile ask for different things; give one")
    return EXACT if exact else None if profile is None else load_profile(fspath(profile))


def load_profile(name: str) -> Profile:
    """`spec`, or the profile in the file of this name."""
    return SPEC if name == "spec" else parse_profile(read_text(Path(name)), name)


def parse_profile(text: str, name: str) -> Profile:
    return parse_toml(text, name, read_profile)


def read_profile(document: dict[str, Any]) -> Profile:
    require_version(document)
    only_known(document, _FIELDS)
    values: dict[Scope, str] = {}
    for name, by_op in member(document, "conventions", dict, {}).items():
        with within("conventions"), within(name):
            values |= _read_convention(name, typed(by_op, dict))
    ulps = {}
    for op, budgets in member(document, "ulps", dict, {}).items():
        with within("ulps"), within(op):
            if op not in FUNCTIONS:
                raise BadCase(unknown("function", op, FUNCTIONS))
            for dtype, budget in _by_format(budgets, FORMATS.values()).items():
                # One number for every format is held to 1 in the 8-bit ones.
                most = most_ulps(dtype if isinstance(budgets, dict) else FORMATS["float32"])
                if type(budget) is not int or not 0 <= budget <= most:
                    raise BadCase(
                        f"a {dtype} budget lies from 0 to {most} ULPs, not {brief(budget)}"
                    )
                ulps[op, dtype] = min(budget, most_ulps(dtype))
    return Profile(ulps=ulps).changed(values)


def _read_convention(name: str, by_op: dict[str, Any]) -> dict[Scope, str]:
    if name not in CONVENTIONS:
        raise BadCase(unknown("convention", name, CONVENTIONS))
    convention, values = CONVENTIONS[name], {}
    for op, given in by_op.items():
        with within(op):
            if op not in convention.ops:
                raise BadCase(unknown(f"op for {name}", op, convention.ops))
            for dtype, value in _by_format(given, convention.formats).items():
                if value not in convention.values:
                    raise BadCase(unknown("value", value, convention.values))
                values[Scope(name, op, dtype)] = value
    return values


def _by_format(given: object, formats: Iterable[Format]) -> dict[Format, Any]:
    """One value for all the formats, or a table with a value for each."""
    if not isinstance(given, dict):
        return dict.fromkeys(formats, given)
    values = {format_named(name): value for name, value in given.items()}
    if len(values) < len(given):
        raise BadCase("a format is given twice, under two names")
    if stray := values.keys() - set(formats):
        raise BadCase(f"this does not apply to {stray.pop()}")
    return values


def profile_document(profile: Profile, formats: Iterable[Format]) -> dict[str, Any]:
    """The profile as plain data. A value that holds for all of `formats` is written once."""
    formats = list(formats)
    conventions: dict[str, Any] = {}
    for name, convention in CONVENTIONS.items():
        applicable = [dtype for dtype in convention.formats if dtype in formats]
        for op in convention.ops:
            values = {
                dtype.name: profile.departures[Scope(name, op, dtype)]
                for dtype in convention.formats
                if Scope(name, op, dtype) in profile.departures
            }
            alike = list(values) == [f.name for f in applicable] and len(set(values.values())) == 1
            if values:
                conventions.setdefault(name, {})[op] = values.popitem()[1] if alike else values
    return {"conventions": conventions, "ulps": by_function(profile.ulps)}


def by_function(numbers: Mapping[tuple[str, Format], int]) -> dict[str, dict[str, int]]:
    tables = {
        op: {name: numbers[op, dtype] for name, dtype in FORMATS.items() if (op, dtype) in numbers}
        for op in FUNCTIONS
    }
    return {op: table for op, table in tables.items() if table}


def profile_text(
    profile: Profile, measured: Mapping[str, Any], formats: Iterable[Format], **identity: str
) -> str:
    document = profile_document(profile, formats)
    sections = [
        table(
            "",
            "A gradlaw profile, for --profile. It lists where this backend departs from the spec."
            " A value holds for every format, unless it is a table of formats.",
            {"gradlaw": FORMAT_VERSION} | {k: v for k, v in identity.items() if v},
        )
    ]

    def section(title: str, comment: str, entries: Mapping[str, Any]) -> None:
        if entries:
            sections.append(table(title, comment, entries))

    for name, by_op in document["conventions"].items():
        convention = CONVENTIONS[name]
        spec_value, *others = (f'"{value}"' for value in convention.values)
        choices = f"The spec has {spec_value}; the others are {', '.join(others)}."
        section(f"conventions.{name}", f"{statement(convention.clause)} {choices}", by_op)
    section("ulps", "How many words a result may lie from the correct one.", document["ulps"])
    section("measured.ulps", "The largest errors seen. Nothing reads these.", measured["ulps"])
    section(
        "measured.summation", "How 64 terms are summed. Any order passes.", measured["summation"]
    )
    return "\n".join(sections)
