"""docs/traceability.md, from the proofs and the laws."""

from collections import Counter

from gradlaw.laws.proofs.catalogue import PROOFS
from gradlaw.laws.proofs.proof import Proof, Strength
from gradlaw.laws.proofs.traceability import Evidence, evidence_by_clause
from gradlaw.spec import VERSION
from gradlaw.spec.clauses import page_of

INTRODUCTION = """\
# What is proved, enumerated and tested

For each clause of version {version} of the [specification](../spec/README.md): the proofs and the
laws that cite it. A citation covers the part of the clause that its statement names, within its
bounds, and not always the whole clause. [proofs.md](proofs.md) explains the three words.

Of {total} clauses, {proved} are cited by a proof for all values, {enumerated} more by an
enumeration, and {tested} by laws alone. `make docs` writes this page, and
`gradlaw laws` prints the same.

## Clauses

Each proof's bounds are in the [table of proofs](#proofs). A law runs on sampled cases, within the
[budget](checking.md) of a check.

| clause | proved | enumerated | tested |
|---|---|---|---|
"""
PROOFS_HEADER = """\

## Proofs

| proof | kind | statement | within | controls |
|---|---|---|---|---|
"""


def row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def clause_row(clause: str, evidence: list[Evidence]) -> str:
    link = f"[`{clause}`](../spec/{page_of(clause)}#{clause.replace('.', '')})"
    named = ([f"`{each.name}`" for each in evidence if each.strength is kind] for kind in Strength)
    return row([link, *map(", ".join, named)])


def proof_row(proof: Proof) -> str:
    controls = "; ".join(control.name for control in proof.controls)
    statement = proof.statement.replace("<", "&lt;")
    return row([f"`{proof.name}`", proof.strength, statement, proof.bounds, controls])


def page() -> str:
    traced = evidence_by_clause()
    strongest = Counter(evidence[0].strength for evidence in traced.values() if evidence)
    counts = {kind.value: strongest[kind] for kind in Strength}
    return "".join(
        [
            INTRODUCTION.format(version=VERSION, total=len(traced), **counts),
            *(clause_row(clause, evidence) for clause, evidence in traced.items()),
            PROOFS_HEADER,
            *(proof_row(PROOFS[name]) for name in sorted(PROOFS)),
        ]
    )
