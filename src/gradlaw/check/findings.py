"""One finding of a check in words: the law, the shrunk case, and how to see it again."""

from collections.abc import Iterable

from gradlaw.check.groups import Group
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.search.results import Failure, Result
from gradlaw.reports.faults import case_lines, fault_lines
from gradlaw.reports.lines import row, wrapped
from gradlaw.reports.report import Finding
from gradlaw.reports.snippets import snippet
from gradlaw.reports.tensors import spelled
from gradlaw.spec.clauses import statement
from gradlaw.spec.verdicts import Aspect, Verdict


def snippet_of(failure: Failure, backend: str) -> str | None:
    fault, program = failure.fault, failure.case.program
    if fault.aspect in (Aspect.PAYLOAD, Aspect.CLAIM):  # a printed number shows no payload
        return None
    expected = spelled(fault.expected) if fault.expected else ""
    return snippet(backend, program, fault.name or program.steps[-1].out, expected)


def finding_of(group: Group, backend: str, replay: str | None = None) -> Finding:
    result, failure = group.lead, group.failure
    ops, direction = failure.blamed
    said = LAWS[result.law].statement
    if result.law.startswith(("op.", "program.")) and len(ops) == 1:
        said = f"{ops[0]}: {statement(f'op.{ops[0]}')}"
    lines = wrapped("  ", said) if result.verdict is Verdict.VIOLATION else []
    lines += case_lines(failure.case.program) + fault_lines(failure.fault)
    if failure.threshold:
        lines.append(f"  The same case passes at {failure.threshold:,} elements along that axis.")
    if failure.cause:
        lines.append(row("cause", failure.cause))
    if group.others:
        lines += wrapped(row("also in", ""), _listed(group.others))
    if replay:
        lines.append(row("replay", replay))
    if code := snippet_of(failure, backend):
        lines += ["  without gradlaw:", *(f"    {line}" for line in code.split("\n"))]
    title = f"{result.law}  {', '.join(ops)}, {result.dtype}, {direction}"
    return Finding(result.verdict, title, lines)


def _listed(results: Iterable[Result]) -> str:
    laws: dict[str, dict[str, None]] = {}
    formats: dict[str, None] = {}
    for result in results:
        laws.setdefault(result.op, {})[result.law] = formats[result.dtype.name] = None
    by_op = "; ".join(f"{op} ({', '.join(names)})" for op, names in laws.items())
    return f"{by_op}; in {', '.join(formats)}"
