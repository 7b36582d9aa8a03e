"""One finding of an audit in words: the call, the element, and a small case."""

import shlex
from collections.abc import Sequence
from typing import Any

from gradlaw.audit.calls import Site
from gradlaw.audit.outcome import Accusation, Outcome
from gradlaw.files.cases import case_file_name, case_text
from gradlaw.reports.faults import element_name, failure_json, failure_lines, fault_lines
from gradlaw.reports.lines import in_roundoffs, row, several, wrapped
from gradlaw.reports.report import Finding
from gradlaw.reports.saved_cases import FOLDER
from gradlaw.reports.snippets import failure_snippet
from gradlaw.spec.verdicts import Verdict

_MOST_PLACES_NAMED = 4


def place_of(op: str, site: Site) -> str:
    where = f" in {site.module}" if site.module else f" for {site.parameter}" * bool(site.parameter)
    return f"{op}{where}, {site.phase}"


def call_named(outcome: Outcome, index: int) -> str:
    record = outcome.records[index]
    return f"{place_of(record.op, record.site)} (call {index + 1:,}, step {record.site.step:,})"


def cases_of(accusation: Accusation) -> dict[str, str]:
    if not accusation.shown:
        return {}
    case = accusation.shown.failure.case
    return {case_file_name(case, "audit"): case_text(case)}


def _replay(accusation: Accusation, options: Sequence[str] | None) -> str | None:
    """`options` are None where the cases were not saved."""
    if options is None or not accusation.shown:
        return None
    path = (FOLDER / next(iter(cases_of(accusation)))).as_posix()
    return shlex.join(["gradlaw", "run", path, "--backend", accusation.backend, *options])


def finding_of(outcome: Outcome, accusation: Accusation, options: Sequence[str] | None) -> Finding:
    record, site, shown = outcome.records[accusation.call], accusation.site, accusation.shown
    node = f", the node {site.node}" * bool(site.node)
    lines = [row("call", f"{accusation.call + 1:,}, in step {site.step:,}{node}")]
    lines += wrapped(row("operands", ""), accusation.operands)
    if accusation.is_from_a_replay:
        lines.append(
            "  It is within its bounds on the model's values, and fails a replay on simpler ones."
        )
    snippet = ""
    if shown:
        error = f", off by {in_roundoffs(record.error)} units of roundoff" * bool(record.error)
        lines.append(
            row("wrong", element_name(accusation.result, shown.position, accusation.shape) + error)
        )
        lines += ["  As a small case:", *failure_lines(shown.failure)]
        if shown.fails_alone:
            failure = shown.failure
            snippet = failure_snippet(
                accusation.backend,
                failure.case.program,
                failure.fault,
                saved=None,
                rerun={"ops": failure.ops},
            )
    else:
        lines += [row("wrong", accusation.result)] * bool(accusation.result) + fault_lines(
            accusation.fault
        )
    lines += [row("replay", replay)] if (replay := _replay(accusation, options)) else []
    if accusation.others:
        sites = (outcome.records[at].site for at in accusation.others)
        homes = list(filter(None, dict.fromkeys(x.module or x.parameter for x in sites)))
        named = [*homes[:_MOST_PLACES_NAMED], *["..."] * (len(homes) > _MOST_PLACES_NAMED)]
        later = several(len(accusation.others), "later call")
        lines += wrapped(row("also in", ""), ": ".join(filter(None, [later, ", ".join(named)])))
    title = f"{accusation.law}  " * bool(accusation.law) + place_of(record.op, site)
    return Finding(Verdict.VIOLATION, title, lines, snippet, cases_of(accusation))


def case_json(accusation: Accusation, options: Sequence[str] | None) -> dict[str, Any]:
    if accusation.shown:
        return failure_json(accusation.shown.failure, _replay(accusation, options))
    return {
        "failure": {"aspect": str(accusation.fault.aspect), "message": accusation.fault.message}
    }


def change_finding(outcome: Outcome) -> list[Finding]:
    comparison = outcome.comparison
    if not (comparison and comparison.changed):
        return []
    first, *later = comparison.changed
    trace = f"{comparison.path} ({comparison.trace.subject})"
    said = f"Its operands are the same words as in {trace}, and its results are not."
    said += f" The same holds for {several(len(later), 'later call')}." * bool(later)
    return [Finding("changed", call_named(outcome, first), wrapped("  ", said))]
