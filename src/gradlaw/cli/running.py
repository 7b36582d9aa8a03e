"""The `run` command."""

import json
from collections import Counter
from collections.abc import Sequence

from gradlaw.backends.loader import load
from gradlaw.cli.output import INTERRUPTED, progress_bar, show
from gradlaw.files.cases import Located
from gradlaw.files.profiles import chosen_profile
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.replay import default_profile, run_case
from gradlaw.reports.faults import case_lines, fault_lines
from gradlaw.reports.lines import counted
from gradlaw.spec.cases import Outputs, Refused
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.verdicts import Verdict


def _describe(located: Located, hearing: Hearing) -> str:
    judgement = hearing.judgement
    title = " ".join(filter(None, [located.place, located.case.name])).replace("\n", " ")
    lines = [
        f"{judgement.verdict:<10} {title}" + (f": {judgement.reason}" * bool(judgement.reason))
    ]
    if judgement.fault:
        lines += case_lines(hearing.program) + fault_lines(judgement.fault)
    return "\n".join(lines)


def run_command(
    cases: Sequence[Located], backend: str, timeout: float, profile_name: str | None, *, exact: bool
) -> int:
    profile = chosen_profile(profile_name, exact=exact)
    verdicts: Counter[Verdict] = Counter()
    statuses = set()
    with load(backend, timeout) as loaded:
        if profile is None:
            with progress_bar() as progress:
                profile = default_profile(loaded, [case for _, case in cases], progress)
        try:
            for located in cases:
                hearing = run_case(Examiner(loaded, profile), located.case)
                statuses.add(_tell(located, hearing, verdicts))
        except KeyboardInterrupt:
            statuses.add(INTERRUPTED)
    if verdicts:
        show(f"{verdicts.total():,} case{'s' * (verdicts.total() > 1)}: {counted(verdicts)}")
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
        show(_describe(located, hearing))
    if verdict is Verdict.UNSUPPORTED and isinstance(reply, Refused):
        return 2  # past a limit: the request could not be carried out
    return 1 if verdict.fails else 0 if verdict.passes else None
