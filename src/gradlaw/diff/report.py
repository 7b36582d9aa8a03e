"""The report of a comparison of two sets of named tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradlaw.diff.comparison import Allowance, Comparison, Difference, compare
from gradlaw.diff.plots import plot_of
from gradlaw.files.stored import Stored
from gradlaw.laws.judge.distances import ULP_BANDS, Change
from gradlaw.reports.faults import word_lines
from gradlaw.reports.lines import counted, row, several
from gradlaw.reports.plots import Plot
from gradlaw.reports.report import Finding, Report
from gradlaw.spec.errors import brief

_LONGEST_BAR = 30
_MOST_PLOTS = 24
_SPECIAL = "NaN, inf"


def report_of(
    a: Mapping[str, Stored], b: Mapping[str, Stored], allowance: Allowance, sides: tuple[str, str]
) -> Report:
    compared = {name: compare(x, b[name], allowance) for name, x in a.items() if name in b}
    findings = [_finding(name, each, sides) for name, each in compared.items() if not each.is_same]
    counts = {"the same": len(compared) - len(findings), "different": len(findings)}
    document: dict[str, Any] = {"tensors": {name: _json(each) for name, each in compared.items()}}
    for key, side, own in zip("ab", sides, (a, b), strict=True):
        alone = document[f"only_in_{key}"] = [name for name in own if name not in compared]
        findings += [Finding("", f"{x or 'a tensor'}  {own[x]}: only in {side}", ()) for x in alone]
        counts[f"only in {side}"] = len(alone)
    closing = [f"{several(sum(counts.values()), 'tensor')}: {counted(counts, counts)}"]
    document = {"same": not findings, **document}
    return Report(
        "",
        not findings,
        findings,
        closing=closing,
        document=document,
        plots=_plots(compared, sides),
        verdicts=("different", "the same"),
    )


def _plots(compared: Mapping[str, Comparison], sides: tuple[str, str]) -> list[Plot]:
    """Of the tensors that differ most: by a NaN or an infinity, and then by ULPs."""

    def harm(name: str) -> tuple[bool, int]:
        each = compared[name]
        return each.special is not None, int(each.along.ulps.max())

    names = [name for name, each in compared.items() if each.differing and each.a.size > 1]
    plots = []
    for rank, name in enumerate(sorted(names, key=harm, reverse=True)[:_MOST_PLOTS], 1):
        each = compared[name]
        title = f"{name}  {each.a}".strip()
        title += f", number {rank} of the {len(names):,} that differ" * (len(names) > _MOST_PLOTS)
        shown = {_SPECIAL: each.special, "farthest": each.farthest}
        shown = shown if any(shown.values()) else {"first": each.first}
        examples = [_difference_lines(label, x, each.a, sides) for label, x in shown.items() if x]
        plots.append(plot_of(title, each, examples))
    return plots


def _index(difference: Difference, x: Stored) -> list[int]:
    return [int(at) for at in np.unravel_index(difference.position, x.shape)]


def _difference_lines(
    label: str, found: Difference, x: Stored, sides: tuple[str, str]
) -> list[str]:
    place = [row(label, f"at {_index(found, x)}")] if x.shape else []
    if x.dtype:
        return [*place, *word_lines(x.dtype, found.a, found.b, sides)]
    return [*place, row(sides[0], brief(found.a)), row(sides[1], brief(found.b))]


def _finding(name: str, comparison: Comparison, sides: tuple[str, str]) -> Finding:
    a, b, first, farthest = comparison.a, comparison.b, comparison.first, comparison.farthest
    named = f"{name}  " if name else ""
    if first is None:
        what = "shapes" if a.kind == b.kind else "types"
        return Finding("", f"{named}the {what} differ", list(map(row, sides, map(str, (a, b)))))
    lines = _difference_lines("first", first, a, sides)
    if farthest and farthest.ulps != first.ulps:
        lines += _difference_lines("farthest", farthest, a, sides)
    if comparison.special and comparison.special != first:
        lines += _difference_lines(_SPECIAL, comparison.special, a, sides)
    bands = [(band, int(n)) for band, n in zip(ULP_BANDS, comparison.bands, strict=True) if n]
    for at, (band, count) in enumerate(bands if comparison.bands.sum() > 1 else ()):
        bar = "#" * -(-_LONGEST_BAR * count // int(comparison.bands.max()))
        lines.append(row("" if at else "ULPs", f"{band:<7}{count:>13,}  {bar}"))
    changes = [f"{comparison.changes[x]:,} {x}" for x in Change if comparison.changes[x]]
    lines += [row("of these", "; ".join(changes))] if changes else []
    if a.element.kind == "V" and a.element.fields is None:
        lines.append("  The file does not say which format these bytes are in: --dtype does.")
    share = f"{comparison.differing:,} of {several(a.size, 'element')}"
    return Finding("", f"{named}{a}: {share} differ{'s' * (a.size == 1)}", lines)


def _difference_json(found: Difference | None, x: Stored) -> dict[str, Any] | None:
    if found is None:
        return None
    a, b = (x.dtype.hex(v) if x.dtype else brief(v) for v in (found.a, found.b))
    return {"index": _index(found, x), "a": a, "b": b, "ulps": found.ulps}


def _json(comparison: Comparison) -> dict[str, Any]:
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
