"""`gradlaw laws`."""

from collections.abc import Collection
from itertools import groupby

from gradlaw.check.plan import Selection
from gradlaw.cli import options
from gradlaw.cli.options import split
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.proofs.proof import Strength
from gradlaw.laws.proofs.traceability import Evidence, chosen_clauses, evidence_by_clause
from gradlaw.laws.search.law import Law
from gradlaw.reports.lines import joined, several, wrapped
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.ops import OPS

_OPS_NAMED = 12


def laws(op: options.Ops = None, law: options.Laws = None, clause: options.Clauses = None) -> int:
    ops, names, cited = split(op), split(law), split(clause)
    # Those that a check runs only when they are named are listed too.
    selection, clauses = Selection(tuple(ops), (), tuple(names or LAWS)), chosen_clauses(cited)
    laws = [law for law in LAWS.values() if any(selection.picks(law, op) for op in law.ops)]
    if not laws:
        raise BadRequest("no law is selected: nothing matches both --op and --law")
    if cited:
        laws = [law for law in laws if set(law.clauses) & set(clauses)]
    elif ops or names:
        clauses = [clause for clause in clauses if any(clause in law.clauses for law in laws)]
        others = {f"op.{name}" for name in OPS if ops and name not in ops}
        clauses = [clause for clause in clauses if clause not in others]
    evidence, listed = evidence_by_clause(), {law.name for law in laws}
    cited_by = ([f"clause {x}", *_evidence_lines(evidence[x], listed)] for x in clauses)
    print(joined([*map(_law_lines, laws), *cited_by, [several(len(laws), "law")]]))
    return 0


def _law_lines(law: Law) -> list[str]:
    subjects = ", ".join(law.ops) if len(law.ops) <= _OPS_NAMED else f"{len(law.ops)} ops"
    of_ops = [clause for clause in law.clauses if clause.startswith("op.")]
    clauses = list(law.clauses)
    if len(of_ops) > _OPS_NAMED:
        clauses = [*(x for x in clauses if x not in of_ops), f"and those of {len(of_ops)} ops"]
    return [
        law.name,
        *wrapped("  ", law.statement),
        *wrapped("  ops      ", subjects),
        *wrapped("  clauses  ", ", ".join(clauses)),
    ]


def _evidence_lines(evidence: list[Evidence], listed: Collection[str]) -> list[str]:
    """Those of one strength and the same bounds share a line."""
    lines = []
    for strength, equals in groupby(evidence, key=lambda each: each.strength):
        names: dict[str, list[str]] = {}
        for each in equals:
            if strength is not Strength.TESTED or each.name in listed:
                names.setdefault(each.bounds, []).append(each.name)
        for bounds, named in names.items():
            lines += wrapped(f"  {strength:<12}", f"{', '.join(named)}: {bounds}")
    return lines
