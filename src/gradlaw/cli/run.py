"""`gradlaw run`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.backends.loader import load
from gradlaw.cli import options
from gradlaw.cli.options import with_limit_options
from gradlaw.files.cases import Located, load_all
from gradlaw.files.profiles import chosen_profile
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.replay import default_profile, run_case
from gradlaw.reports.faults import case_lines, fault_lines
from gradlaw.reports.lines import counted, several
from gradlaw.reports.report import Finding, Report
from gradlaw.reports.terminal import INTERRUPTED, progress_bar, show
from gradlaw.spec.cases import Outputs, Refused
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.verdicts import Verdict


@with_limit_options
def run(
    files: Annotated[list[Path], typer.Argument(help="Case files, or folders of them.")],
    backend: Annotated[str, typer.Option(help=options.BACKENDS)] = "fast",
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
) -> int:
    cases, strictness = load_all(files), chosen_profile(profile, exact=exact)
    verdicts: Counter[Verdict] = Counter()
    statuses = set()
    with load(backend, timeout) as loaded:
        if strictness is None:
            with progress_bar() as progress:
                strictness = default_profile(loaded, [case for _, case in cases], progress)
        try:
            for located in cases:
                hearing = run_case(Examiner(loaded, strictness), located.case)
                statuses.add(_tell(located, hearing, verdicts))
        except KeyboardInterrupt:
            statuses.add(INTERRUPTED)
    if verdicts:
        show(f"{several(verdicts.total(), 'case')}: {counted(verdicts)}")
    if statuses == {None}:
        raise BadRequest("no case could be judged, and so none has passed")
    return max(status for status in statuses if status is not None)


def _tell(located: Located, hearing: Hearing, verdicts: Counter[Verdict]) -> int | None:
    """Prints what there is to say of one case. Gives its exit status, or None if unjudged."""
    reply, verdict = hearing.reply, hearing.judgement.verdict
    if located.case.expect is None and reply is not None:
        print(json.dumps(reply.to_json()))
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
