"""`gradlaw run`."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import load
from gradlaw.cli import options
from gradlaw.cli.options import with_limit_options
from gradlaw.cli.streams import is_lost
from gradlaw.files.case_spool import spooled
from gradlaw.files.cases import Located, cases_in, reply_pieces, require_printable
from gradlaw.files.profiles import chosen_profile
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.replay import profile_for, run_case
from gradlaw.reports.faults import case_lines, fault_lines
from gradlaw.reports.lines import counted, several
from gradlaw.reports.report import Finding, Report
from gradlaw.reports.terminal import INTERRUPTED, progress_bar, show
from gradlaw.spec.cases import Case, Outputs, Refused
from gradlaw.spec.errors import BadRequest, TooLarge
from gradlaw.spec.verdicts import Judgement, Verdict


@with_limit_options
def run(
    files: Annotated[list[Path], typer.Argument(help="Case files, or folders of them.")],
    backend: Annotated[str, typer.Option(help=options.BACKENDS)] = "fast",
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
) -> int:
    strictness = chosen_profile(profile, exact=exact)
    verdicts: Counter[Verdict] = Counter()
    statuses = set()
    with spooled(cases_in(files)) as cases, load(backend, timeout) as loaded:
        if strictness is None or strictness.probed:
            with progress_bar() as progress:
                strictness = profile_for(
                    loaded, _one_of_each_kind(loaded, cases), strictness, progress
                )
        try:
            for located in cases:
                hearing = _heard(Examiner(loaded, strictness), located.case)
                statuses.add(_tell(located, hearing, verdicts))
                if is_lost(sys.stdout):
                    return 0  # the lost output sets the status
        except KeyboardInterrupt:
            statuses.add(INTERRUPTED)
    if verdicts:
        show(f"{several(verdicts.total(), 'case')}: {counted(verdicts)}")
    if statuses == {None}:
        raise BadRequest("no case could be judged, and so none has passed")
    return max(status for status in statuses if status is not None)


def _one_of_each_kind(backend: Backend, cases: Iterable[Located]) -> list[Case]:
    """Enough of them to show every op and format that a probe must cover."""
    kept: dict[object, Case] = {}
    for _, case in () if backend.is_ours else cases:
        if case.expect:
            program = case.program
            values = program.inputs if program.refusal() else program.signatures
            for kind in (*program.ops, *(value.dtype for value in values.values())):
                kept.setdefault(kind, case)
    return list(kept.values())


def _heard(examiner: Examiner, case: Case) -> Hearing:
    try:
        if case.expect is None and not case.program.refusal():
            require_printable(case.program)
    except TooLarge as refusal:
        refused = Refused("TooLarge", str(refusal))
        return Hearing(case.program, refused, None, Judgement(Verdict.UNSUPPORTED))
    return run_case(examiner, case)


def _tell(located: Located, hearing: Hearing, verdicts: Counter[Verdict]) -> int | None:
    """Prints what there is to say of one case. Gives its exit status, or None if unjudged."""
    reply, verdict = hearing.reply, hearing.judgement.verdict
    if located.case.expect is None and reply is not None:
        for piece in reply_pieces(reply):
            sys.stdout.write(piece)
            if is_lost(sys.stdout):
                break
        return 0 if isinstance(reply, Outputs) else 1 if isinstance(reply, Refused) else None
    verdicts[verdict] += 1
    if verdict is not Verdict.EXACT:
        show(str(Report(findings=[_finding(located, hearing)])))
    if verdict is Verdict.UNSUPPORTED and isinstance(reply, Refused):
        return 2  # past a limit: the request could not be carried out
    return 1 if verdict.fails else 0 if verdict.passes else None


def _finding(located: Located, hearing: Hearing) -> Finding:
    judgement, fault = hearing.judgement, hearing.judgement.fault
    title = " ".join(filter(None, [located.place, located.case.name]))
    lines = case_lines(hearing.program) + fault_lines(fault) if fault else []
    return Finding(judgement.verdict, ": ".join(filter(None, [title, judgement.reason])), lines)
