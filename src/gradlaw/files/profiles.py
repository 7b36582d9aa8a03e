"""Profiles as TOML: commented for people, and versioned."""

from collections.abc import Iterable, Mapping
from importlib.resources import files
from math import ceil, inf
from os import PathLike, fspath
from pathlib import Path
from sys import float_info
from typing import Any

from gradlaw.files.fields import member, only_known, require_version, typed, whole, within
from gradlaw.files.text import read_text
from gradlaw.files.toml_text import parse_toml, table
from gradlaw.spec.clauses import statement
from gradlaw.spec.conventions import BUDGETED, CONVENTIONS, most_ulps
from gradlaw.spec.errors import BadCase, BadRequest, brief, unknown
from gradlaw.spec.formats import FORMATS, Format, format_named
from gradlaw.spec.parameters import real
from gradlaw.spec.profile import EXACT, INHERITED, SPEC, ErrorLimit, Profile, Scope
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.units import KEPT_BITS, LENGTHS, UNITS

_FIELDS = (
    "gradlaw",
    "backend",
    "version",
    "device",
    "conventions",
    "ulps",
    "measured",
    "error_limits",
    "probe",
)
STANDARDS = ("wgsl", "metal-fast")
NAMED = ("spec", *STANDARDS)


def chosen_profile(profile: str | PathLike[str] | None, *, exact: bool) -> Profile | None:
    if exact and profile is not None:
        raise BadRequest("--exact and --profile ask for different things; give one")
    return EXACT if exact else None if profile is None else load_profile(fspath(profile))


def load_profile(name: str) -> Profile:
    """One of `NAMED`, or the profile in the file of this name."""
    if name in STANDARDS:
        return parse_profile(
            (files("gradlaw") / "profiles" / f"{name}.toml").read_text("utf-8"), name
        )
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
            _require_a_budget(op)
            for dtype, budget in _by_format(budgets, FORMATS.values()).items():
                # One number for every format is held to 1 in the 8-bit ones.
                most = most_ulps(dtype if isinstance(budgets, dict) else FORMATS["float32"])
                # A quotient within 2.5 ULP of the exact one lies within 3 words of the rounded one.
                budget = (
                    ceil(budget) if op == "div" and budget in (0.5, 1.5, 2.5) else whole(budget)
                )
                if type(budget) is not int or not 0 <= budget <= most:
                    raise BadCase(
                        f"a {dtype} limit is a whole number from 0 to {most}, not {brief(budget)}"
                    )
                ulps[op, dtype] = min(budget, most_ulps(dtype))
    limits: dict[tuple[str, Format], tuple[ErrorLimit, ...]] = {}
    for op, listed in member(document, "error_limits", dict, {}).items():
        with within("error_limits"), within(op):
            _require_a_budget(op)
            for dtype, limit in (x for each in typed(listed, list) for x in _read_limit(op, each)):
                limits[op, dtype] = (*limits.get((op, dtype), ()), limit)
    is_probed = member(document, "probe", bool, False)
    return Profile(ulps=ulps, error_limits=limits, probed=is_probed).changed(values)


def _require_a_budget(op: str) -> None:
    if op not in BUDGETED:
        raise BadCase(unknown("function", op, BUDGETED))


def _read_limit(op: str, given: object) -> list[tuple[Format, ErrorLimit]]:
    fields = typed(given, dict)
    only_known(fields, ("formats", *ErrorLimit._fields))
    sizes = [real(fields.get(name, 0)) for name in ErrorLimit._fields[:3]]
    if not all(0 <= x < inf for x in sizes):
        raise BadCase("ulps, per_unit and absolute are finite, and not negative")
    ends = [real(x) for x in member(fields, "between", list, [-inf, inf])]
    if len(ends) != 2 or not ends[0] <= ends[1]:
        raise BadCase("between takes two numbers, the lower one first")
    formula, own = member(fields, "formula", str, ""), [x for x in INHERITED if INHERITED[x] == op]
    if formula and formula not in own:
        raise BadCase(unknown(f"formula for {op}", formula, own))
    formats = _by_format(
        dict.fromkeys(typed(x, str) for x in member(fields, "formats", list)), FORMATS.values()
    )
    limit = ErrorLimit(sizes[0], sizes[1], sizes[2], (ends[0], ends[1]), formula)
    return [(dtype, limit) for dtype in formats]


def _as_a_unit(value: object, dtype: Format, *, is_for_all: bool) -> object:
    """A known unit's name stands for its row."""
    if not (isinstance(value, str) and value in UNITS):
        if value not in CONVENTIONS["matrix_unit"].values:
            raise BadCase(
                f'{brief(value)} is no unit; write one of {", ".join(UNITS)}, or "L terms, F'
                f' bits", with L in {LENGTHS} and F from {KEPT_BITS[0]} to {KEPT_BITS[-1]}'
            )
        return value
    if not (is_for_all or dtype in UNITS[value]):
        raise BadCase(f"the {value} takes no {dtype}")
    return str(UNITS[value].get(dtype, "none"))


def _read_convention(name: str, by_op: dict[str, Any]) -> dict[Scope, str]:
    if name not in CONVENTIONS:
        raise BadCase(unknown("convention", name, CONVENTIONS))
    convention, values = CONVENTIONS[name], {}
    for op, given in by_op.items():
        with within(op):
            if op not in convention.ops:
                raise BadCase(unknown(f"op for {name}", op, convention.ops))
            is_for_all = not isinstance(given, dict)
            formats = convention.usual_formats if is_for_all else convention.formats
            for dtype, value in _by_format(given, formats).items():
                if name == "matrix_unit":
                    value = _as_a_unit(value, dtype, is_for_all=is_for_all)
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
        applicable = [dtype for dtype in convention.usual_formats if dtype in formats]
        for op in convention.ops:
            values = {
                dtype.name: profile.departures[Scope(name, op, dtype)]
                for dtype in convention.formats
                if Scope(name, op, dtype) in profile.departures
            }
            alike = list(values) == [f.name for f in applicable] and len(set(values.values())) == 1
            if values:
                conventions.setdefault(name, {})[op] = values.popitem()[1] if alike else values
    limits: dict[str, list[dict[str, Any]]] = {}
    for (op, dtype), own in profile.error_limits.items():
        limits.setdefault(op, []).extend({"formats": [dtype.name]} | _stated(x) for x in own)
    document = {"conventions": conventions, "ulps": by_function(profile.ulps)}
    return document | ({"error_limits": limits} if limits else {})


def _stated(limit: ErrorLimit) -> dict[str, Any]:
    """JSON has no infinity."""
    ends = [max(-float_info.max, min(end, float_info.max)) for end in limit.between]
    fields = {x: y for x, y in limit._asdict().items() if y != ErrorLimit._field_defaults[x]}
    return fields | ({"between": ends} if "between" in fields else {})


def by_function(numbers: Mapping[tuple[str, Format], int]) -> dict[str, dict[str, int]]:
    tables = {
        op: {name: numbers[op, dtype] for name, dtype in FORMATS.items() if (op, dtype) in numbers}
        for op in BUDGETED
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
        choices = "A known unit's name will do too." if name == "matrix_unit" else choices
        section(f"conventions.{name}", f"{statement(convention.clause)} {choices}", by_op)
    section("ulps", "How many words a result may lie from the correct one.", document["ulps"])
    section("measured.ulps", "The largest errors seen. Nothing reads these.", measured["ulps"])
    section(
        "measured.summation", "How 64 terms are summed. Any order passes.", measured["summation"]
    )
    said = "The known units that it matches, and the library's switches. Nothing reads these."
    section("measured.products", said, measured.get("products", {}))
    return "\n".join(sections)
