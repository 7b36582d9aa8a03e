"""A comparison of tensors, as text and as JSON."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from gradlaw.diff.comparison import Allowance, Change, Comparison, Difference, compare
from gradlaw.files.stored import Stored
from gradlaw.laws.judge.distances import ULP_BANDS
from gradlaw.reports.lines import row
from gradlaw.reports.tensors import with_hex
from gradlaw.spec.errors import brief

_LONGEST_BAR = 30


class Outcome(NamedTuple):
    """Of comparing two sets of named tensors."""

    comparisons: dict[str, Comparison]
    only_in_a: dict[str, Stored]
    only_in_b: dict[str, Stored]

    @property
    def differing(self) -> dict[str, Comparison]:
        return {name: each for name, each in self.comparisons.items() if not each.is_same}

    @property
    def is_same(self) -> bool:
        return not (self.differing or self.only_in_a or self.only_in_b)


def compare_all(a: Mapping[str, Stored], b: Mapping[str, Stored], allowance: Allowance) -> Outcome:
    return Outcome(
        {name: compare(x, b[name], allowance) for name, x in a.items() if name in b},
        {name: x for name, x in a.items() if name not in b},
        {name: x for name, x in b.items() if name not in a},
    )


def _index(difference: Difference, x: Stored) -> list[int]:
    return [int(at) for at in np.unravel_index(difference.position, x.shape)]


def _difference_lines(
    label: str, found: Difference, x: Stored, sides: tuple[str, str]
) -> list[str]:
    a, b = (with_hex(x.dtype, cast("int", v)) if x.dtype else brief(v) for v in (found.a, found.b))
    apart = f"  {found.ulps:,} ULP away" if found.ulps else ""
    place = [row(label, f"at {_index(found, x)}")] if x.shape else []
    return [*place, row(sides[0], a), row(sides[1], b + apart)]


def comparison_lines(name: str, comparison: Comparison, sides: tuple[str, str]) -> list[str]:
    a, b, first, farthest = comparison.a, comparison.b, comparison.first, comparison.farthest
    named = f"{name}  " if name else ""
    if first is None:
        what = "shapes" if a.kind == b.kind else "types"
        return [f"{named}the {what} differ", row(sides[0], str(a)), row(sides[1], str(b))]
    lines = [f"{named}{a}: {comparison.differing:,} of {a.size:,} elements differ"]
    lines += _difference_lines("first", first, a, sides)
    if farthest and farthest.ulps != first.ulps:
        lines += _difference_lines("farthest", farthest, a, sides)
    bands = [(band, int(n)) for band, n in zip(ULP_BANDS, comparison.bands, strict=True) if n]
    for at, (band, count) in enumerate(bands if comparison.bands.sum() > 1 else ()):
        bar = "#" * -(-_LONGEST_BAR * count // int(comparison.bands.max()))
        lines.append(row("" if at else "ULPs", f"{band:<7}{count:>13,}  {bar}"))
    changes = [f"{comparison.changes[x]:,} {x}" for x in Change if comparison.changes[x]]
    lines += [row("of these", "; ".join(changes))] if changes else []
    if a.element.kind == "V" and a.element.fields is None:
        lines.append("  The file does not say which format these bytes are in: --dtype does.")
    return lines


def outcome_sections(outcome: Outcome, sides: tuple[str, str]) -> list[str]:
    sections = [comparison_lines(name, x, sides) for name, x in outcome.differing.items()]
    for side, alone in zip(sides, (outcome.only_in_a, outcome.only_in_b), strict=True):
        sections.append([f"{name or 'a tensor'}  {x}: only in {side}" for name, x in alone.items()])
    return ["\n".join(lines) for lines in sections if lines]


def _difference_json(found: Difference | None, x: Stored) -> dict[str, Any] | None:
    if found is None:
        return None
    a, b = (x.dtype.hex(cast("int", v)) if x.dtype else brief(v) for v in (found.a, found.b))
    return {"index": _index(found, x), "a": a, "b": b, "ulps": found.ulps}


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    a, b = ({"dtype": x.kind, "shape": list(x.shape)} for x in (comparison.a, comparison.b))
    entry: dict[str, Any] = {"same": comparison.is_same, "a": a, "b": b}
    if not comparison.differing:
        return entry
    return entry | {
        "differing": comparison.differing,
        "first": _difference_json(comparison.first, comparison.a),
        "farthest": _difference_json(comparison.farthest, comparison.a),
        "ulps": {band: int(n) for band, n in zip(ULP_BANDS, comparison.bands, strict=True) if n},
        "changes": {change.name.lower(): count for change, count in comparison.changes.items()},
    }
