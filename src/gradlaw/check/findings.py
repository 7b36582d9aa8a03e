"""One finding of a check in words: the law, the shrunk case, and how to see it again."""

from collections.abc import Iterable

from gradlaw.check.groups import Group
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.judge.distances import flat_words
from gradlaw.laws.search.results import Failure, Result
from gradlaw.reports.faults import case_lines, fault_lines
from gradlaw.reports.lines import row, wrapped
from gradlaw.reports.report import Finding
from gradlaw.reports.snippets import snippet
from gradlaw.reports.tensors import spelled
from gradlaw.spec.clauses import statement
from gradlaw.spec.rounding import decimal
from gradlaw.spec.verdicts import Aspect, Verdict


def snippet_of(failure: Failure, backend: str) -> str | None:
    fault, program = failure.fault, failure.case.program
    if fault.aspect in (Aspect.PAYLOAD, Aspect.CLAIM):  # a printed number shows no payload
        return None
    if fault.aspect.is_measured:  # nor does one element show what all of them do
        return None
    expected = spelled(fault.expected) if fault.expected else ""
    return snippet(backend, program, fault.name or program.steps[-1].out, expected)


def _title(result: Result, failure: Failure) -> str:
    ops, direction = failure.blamed
    return f"{result.law}  {', '.join(ops)}, {result.dtype}, {direction}"


def headline(result: Result, failure: Failure) -> str:
    fault, said = failure.fault, failure.fault.message.partition("\n")[0]
    if fault.expected and fault.actual and not fault.aspect.is_measured:
        words = (int(flat_words(x)[fault.position]) for x in (fault.actual, fault.expected))
        said = " for ".join(decimal(fault.actual.dtype, word) for word in words)
    return f"{result.verdict}  {_title(result, failure)}: {said or fault.aspect}"


def finding_of(group: Group, backend: str, replay: str | None = None) -> Finding:
    result, failure = group.lead, group.failure
    ops = failure.blamed[0]
    said = LAWS[result.law].statement
    if result.law.startswith(("op.", "program.")) and len(ops) == 1:
        said = f"{ops[0]}: {statement(f'op.{ops[0]}')}"
    lines = wrapped("  ", said) if result.verdict is Verdict.VIOLATION else []
    lines += case_lines(failure.case.program) + fault_lines(failure.fault)
    if failure.threshold:
        lines.append(f"  The same case passes at {failure.threshold:,} elements along that axis.")
    if result.verdict is Verdict.VIOLATION and failure.fault.actual:
        lines.append(row("evidence", failure.evidence))
    if failure.cause:
        lines.append(row("cause", failure.cause))
    if group.others:
        lines += wrapped(row("also in", ""), _listed(group.others))
    if replay:
        lines.append(row("replay", replay))
    if code := snippet_of(failure, backend):
        lines += ["  without gradlaw:", *(f"    {line}" for line in code.split("\n"))]
    return Finding(result.verdict, _title(result, failure), lines)


def _listed(results: Iterable[Result]) -> str:
    laws: dict[str, dict[str, None]] = {}
    formats: dict[str, None] = {}
    for result in results:
        laws.setdefault(result.op, {})[result.law] = formats[result.dtype.name] = None
    by_op = "; ".join(f"{op} ({', '.join(names)})" for op, names in laws.items())
    return f"{by_op}; in {', '.join(formats)}"
