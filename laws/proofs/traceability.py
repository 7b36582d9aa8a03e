"""For each clause of the spec, the proofs and the laws that cite it."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.proofs.catalogue import PROOFS
from gradlaw.laws.proofs.proof import Proof, Strength
from gradlaw.laws.search.law import Law
from gradlaw.spec.clauses import clauses
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.spec.formats import FORMATS


class Evidence(NamedTuple):
    strength: Strength
    name: str
    """Of a proof, or of a law."""
    statement: str
    bounds: str
    clauses: tuple[str, ...]


def _of_proof(proof: Proof) -> Evidence:
    return Evidence(proof.strength, proof.name, proof.statement, proof.bounds, proof.clauses)


def _of_law(law: Law) -> Evidence:
    formats = (
        ", ".join(map(str, law.formats)) if len(law.formats) < len(FORMATS) else "every format"
    )
    bounds = f"sampled cases; {'one format' if law.one_format else formats}"
    return Evidence(Strength.TESTED, law.name, law.statement, bounds, tuple(law.clauses))


def all_evidence() -> list[Evidence]:
    """The strongest first."""
    found = [*map(_of_proof, PROOFS.values()), *map(_of_law, LAWS.values())]
    return sorted(found, key=lambda each: (list(Strength).index(each.strength), each.name))


def evidence_by_clause() -> dict[str, list[Evidence]]:
    found = all_evidence()
    return {clause: [each for each in found if clause in each.clauses] for clause in clauses()}


def gaps() -> list[str]:
    """Each clause that nothing cites, and each citation of a clause that does not exist."""
    uncited = [clause for clause, found in evidence_by_clause().items() if not found]
    return [f"no law or proof cites the clause {clause}" for clause in uncited] + [
        f"{each.name} cites {clause}, which is no clause"
        for each in all_evidence()
        for clause in each.clauses
        if clause not in clauses()
    ]


def chosen_clauses(patterns: Sequence[str]) -> list[str]:
    return _matching("clause", clauses(), patterns)


def chosen_proofs(names: Sequence[str], cited: Sequence[str]) -> list[Proof]:
    """Those that match one of `names`, and cite one of `cited`. An empty list means any."""
    wanted = set(chosen_clauses(cited))
    proofs = [PROOFS[name] for name in _matching("proof", PROOFS, names)]
    if cited and not (proofs := [each for each in proofs if wanted.intersection(each.clauses)]):
        raise BadRequest(
            "no proof is selected: none"
            f"{' that matches --proof' if names else ''} cites {', '.join(cited)}"
            " (`gradlaw laws --clause` shows what does)"
        )
    return proofs


def _matching(kind: str, known: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern is a name, the part of a name before its dot, or one with `*` in it."""
    names, picked = list(known), set()
    for pattern in patterns or ["*"]:
        found = {n for n in names if fnmatchcase(n, pattern) or n.partition(".")[0] == pattern}
        if not found:
            raise BadRequest(f"{unknown(kind, pattern, names)} (`gradlaw laws` lists them)")
        picked |= found
    return [name for name in names if name in picked]
