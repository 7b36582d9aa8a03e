"""`gradlaw prove`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.cli.options import split
from gradlaw.laws.proofs.attempts import Answer, Outcome, outcome_of
from gradlaw.laws.proofs.catalogue import PROOFS
from gradlaw.laws.proofs.proof import Proof, Strength
from gradlaw.laws.proofs.traceability import chosen_clauses, chosen_proofs, gaps
from gradlaw.reports.lines import several, wrapped
from gradlaw.reports.terminal import INTERRUPTED, progress_bar, show
from gradlaw.spec.errors import BadRequest
from gradlaw.workers.processes import WorkerProcesses
from gradlaw.workers.tasks import Bench, Task

_INDENT = " " * 14


def prove(
    proof: Annotated[
        list[str] | None,
        typer.Option(help="Only this proof, or those that match a pattern. Repeatable."),
    ] = None,
    clause: options.Clauses = None,
    jobs: options.Jobs = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            callback=options.checked_seconds,
            help="How long z3 may take over one question. No answer is `unknown`, and a failure.",
        ),
    ] = 600,
) -> int:
    names, cited = split(proof), split(clause)
    proofs = chosen_proofs(names, cited)
    if find_spec("z3") is None:
        raise BadRequest(
            "`prove` needs z3; `pip install z3-solver` adds it, as does"
            ' `pip install ".[prove]"` in a clone'
        )
    tasks = [Task(partial(_attempted, each.name, timeout), home=None) for each in proofs]
    outcomes: dict[str, Outcome] = {}
    try:
        # Never in this process, where z3 would take Ctrl-C for itself and answer `unknown`.
        with (
            progress_bar() as advance,
            WorkerProcesses("fast", timeout, min(options.job_count(jobs), len(tasks))) as pool,
        ):
            for outcome in pool.run(tasks):
                outcomes[outcome.proof] = outcome
                advance("proving", len(outcomes), len(tasks))
    except KeyboardInterrupt:
        show(_report(outcomes, cited, [], "INTERRUPTED"))
        return INTERRUPTED
    missing = [] if names or cited else gaps()
    passed = not missing and all(outcome.passes for outcome in outcomes.values())
    show(_report(outcomes, cited, missing, "PASSED" if passed else "FAILED"))
    return 0 if passed else 1


def _attempted(name: str, timeout: float, bench: Bench) -> Iterator[Outcome]:
    yield outcome_of(PROOFS[name], timeout)


def _report(
    outcomes: dict[str, Outcome], cited: Sequence[str], missing: list[str], word: str
) -> str:
    clauses, lines = chosen_clauses(cited), []
    by_clause: dict[str, list[Proof]] = {clause: [] for clause in clauses}
    for proof in map(PROOFS.__getitem__, sorted(outcomes)):
        home = next((clause for clause in proof.clauses if clause in by_clause), proof.clauses[0])
        by_clause.setdefault(home, []).append(proof)
    for clause, proofs in by_clause.items():
        if proofs:
            lines += [clause, *(line for p in proofs for line in _lines(p, outcomes[p.name])), ""]
    if failed := sorted(name for name, outcome in outcomes.items() if not outcome.passes):
        lines += wrapped("failed: ", ", ".join(failed))
    return "\n".join([*lines, *missing, f"{word}: {_counts(list(outcomes.values()))}"])


def _lines(proof: Proof, outcome: Outcome) -> list[str]:
    holds = outcome.shipped.answer is Answer.HOLDS
    status = proof.strength if outcome.passes else "unchecked" if holds else outcome.shipped.answer
    lines = [f"  {status:<12}{proof.name}", *wrapped(_INDENT, proof.statement)]
    lines += wrapped(f"{_INDENT}within    ", proof.bounds)
    if not holds:
        return lines + wrapped(f"{_INDENT}because   ", outcome.shipped.reason)
    lines.append(f"{_INDENT}cases     {outcome.shipped.cases:,}")
    lines += wrapped(f"{_INDENT}rejects   ", "; ".join(outcome.rejected))
    for name, made in outcome.controls.items():
        if made.answer is not Answer.REFUTED:
            why = "the proof holds of it too" if made.answer is Answer.HOLDS else made.reason
            lines += wrapped(f"{_INDENT}misses    ", f"{name}: {why}")
    return lines


def _counts(outcomes: list[Outcome]) -> str:
    passing = Counter(PROOFS[each.proof].strength for each in outcomes if each.passes)
    failing = Counter(each.shipped.answer for each in outcomes if not each.passes)
    kinds = [f"{passing[kind]} {kind}" for kind in (Strength.PROVED, Strength.ENUMERATED)]
    kinds += [
        f"{count} {'with a control not rejected' if answer is Answer.HOLDS else answer}"
        for answer, count in sorted(failing.items())
    ]
    rejected = sum(len(each.rejected) for each in outcomes)
    planted = sum(len(PROOFS[each.proof].controls) for each in outcomes)
    return (
        f"{several(len(outcomes), 'proof')} ({', '.join(kinds)});"
        f" {rejected} of {several(planted, 'control')} rejected"
    )
