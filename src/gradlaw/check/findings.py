"""One finding of a check in words: the law, its smallest and its worst case, and what to run."""

from collections.abc import Iterable, Sequence

from gradlaw.check.groups import Group, Member
from gradlaw.check.replays import Subject
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.judge.distances import flat_words
from gradlaw.laws.search.failures import is_much_worse
from gradlaw.laws.search.results import Failure, Result
from gradlaw.reports.faults import direction_name, failure_lines, symptom_lines, worst_case_line
from gradlaw.reports.lines import row, wrapped
from gradlaw.reports.report import Finding
from gradlaw.reports.saved_cases import files_of
from gradlaw.spec.clauses import statement
from gradlaw.spec.rounding import decimal
from gradlaw.spec.verdicts import Verdict


def _title(result: Result, failure: Failure) -> str:
    direction = direction_name(failure.symptom.direction)
    return f"{result.law}  {', '.join(failure.ops)}, {result.dtype}, {direction}"


def headline(result: Result, failure: Failure) -> str:
    fault, said = failure.fault, failure.fault.message.partition("\n")[0]
    if fault.expected and fault.actual and not fault.aspect.is_measured:
        words = (int(flat_words(x)[fault.position]) for x in (fault.actual, fault.expected))
        said = " for ".join(decimal(fault.actual.dtype, word) for word in words)
    return f"{failure.verdict}  {_title(result, failure)}: {said or fault.aspect}"


def finding_of(group: Group, subject: Subject) -> Finding:
    (result, failure), worst = group.lead, group.worst
    said = LAWS[result.law].statement
    if result.law.startswith(("op.", "program.")) and len(failure.ops) == 1:
        said = f"{failure.ops[0]}: {statement(f'op.{failure.ops[0]}')}"
    lines = wrapped("  ", said) if failure.verdict is Verdict.VIOLATION else []
    lines += [row("harm", group.harm), *_case_lines(group.lead, subject)]
    shown = [failure]
    if is_much_worse(worst.failure.symptom, failure.symptom):
        lines += [worst_case_line(worst.failure, failure), *_case_lines(worst, subject)]
        shown.append(worst.failure)
    if others := [x.result for x in group.members if x.result is not result]:
        lines += wrapped(row("also in", ""), _listed(others))
    lines += symptom_lines(group.symptoms)
    title, snippet = _title(result, failure), subject.snippet(*group.lead)
    return Finding(failure.verdict, title, lines, snippet, files_of(shown))


def _case_lines(member: Member, subject: Subject) -> Sequence[str]:
    replay = subject.replay(*member)
    return failure_lines(member.failure) + ([row("replay", replay)] if replay else [])


def _listed(results: Iterable[Result]) -> str:
    laws: dict[str, dict[str, None]] = {}
    formats: dict[str, None] = {}
    for result in results:
        laws.setdefault(result.op, {})[result.law] = formats[result.dtype.name] = None
    by_op = "; ".join(f"{op} ({', '.join(names)})" for op, names in laws.items())
    return f"{by_op}; in {', '.join(formats)}"
