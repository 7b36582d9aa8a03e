"""The `laws` command."""

from collections.abc import Sequence

from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.checking.planning import Selection
from gradlaw.reports.summary import wrapped
from gradlaw.spec.errors import BadRequest

_OPS_NAMED = 12


def laws_command(ops: Sequence[str], names: Sequence[str]) -> None:
    selection = Selection(tuple(ops), (), tuple(names))
    laws = [law for law in LAWS.values() if any(selection.picks(law, op) for op in law.ops)]
    if not laws:
        raise BadRequest("no law is selected: nothing matches both --op and --law")
    for law in laws:
        subjects = ", ".join(law.ops) if len(law.ops) <= _OPS_NAMED else f"{len(law.ops)} ops"
        lines = [law.name, *wrapped("  ", law.statement), *wrapped("  ops      ", subjects)]
        print("\n".join([*lines, *wrapped("  clauses  ", ", ".join(law.clauses))]), end="\n\n")
    print(f"{len(laws)} law{'s' * (len(laws) > 1)}")
