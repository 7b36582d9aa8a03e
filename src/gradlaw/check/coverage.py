"""What a check judged, and what it did not reach (clause `verdict.meaning`)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradlaw.backends.base import Greeting
from gradlaw.backends.excuses import OUT_OF_MEMORY
from gradlaw.check.plan import Selection, matches
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.generators.layouts import LAYOUTS
from gradlaw.laws.search.pace import TOO_SLOW
from gradlaw.laws.search.reach import Reach
from gradlaw.laws.search.results import Result
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import CHECKED_OPS, EXTRAS, SPECIALISED
from gradlaw.spec.ops import SCHEMES
from gradlaw.spec.verdicts import Verdict

_OF_DERIVATIVES = {"op.gradient": "gradients", "op.tangent": "tangents"}


def is_judged(result: Result) -> bool:
    return result.verdict.passes or result.verdict.fails


def _telling(results: Sequence[Result]) -> Sequence[Result]:
    """That an op refuses, or takes part in other laws, says little while its values go unseen."""
    of_values = [x for x in results if x.law.startswith("op.") and x.law != "op.refusals"]
    return of_values or results


def judged_anything(results: Sequence[Result]) -> bool:
    specialised = (x for x in results if x.op in SPECIALISED)  # they have only laws of their own
    telling = (*_telling(results), *specialised)
    return any(x.verdict.fails for x in results) or any(map(is_judged, telling))


def _is_op_judged(op: str, results: Sequence[Result], greeting: Greeting) -> bool:
    own = [x for x in results if x.op == op]
    using = [x for x in results if op in LAWS[x.law].uses]
    in_programs = [x for x in results if x.op == PROGRAM and op in greeting.ops]
    return judged_anything(own or using or in_programs)


def asked_in_vain(selection: Selection, results: Sequence[Result], greeting: Greeting) -> list[str]:
    """The ops, formats and laws that were named, and of which too little was judged."""
    return [
        *(op for op in selection.ops if not _is_op_judged(op, results, greeting)),
        *(
            f.name
            for f in selection.dtypes
            if not judged_anything([x for x in results if x.dtype is f])
        ),
        *(n for n in selection.laws if not any(is_judged(x) for x in results if matches(x.law, n))),
    ]


def was_too_slow(results: Sequence[Result]) -> bool:
    return any(TOO_SLOW in x.tally.reasons.get(Verdict.INCONCLUSIVE, ()) for x in results)


class Reached(NamedTuple):
    """The most that some judged case had."""

    ops: list[str]
    dtypes: list[str]
    derivatives: int
    rank: int
    extent: int
    elements: int
    layouts: list[str]


def reached(results: Sequence[Result]) -> Reached:
    judged, reach = list(filter(is_judged, results)), Reach()
    for result in judged:
        reach.include(result.tally.reach)
    return Reached(
        [op for op in CHECKED_OPS if judged_anything([x for x in judged if x.op == op])],
        list(dict.fromkeys(x.dtype.name for x in judged)),
        min(reach.order, 2),
        reach.rank,
        reach.extent,
        reach.elements,
        [name for name in LAYOUTS if name in reach.layouts],
    )


def _gaps(results: Sequence[Result], greeting: Greeting) -> Iterator[tuple[str, list[str]]]:
    ops = [op for op in CHECKED_OPS if any(x.op == op for x in results)]
    yield "ops that it does not list", [op for op in ops if op not in greeting.ops]
    extras = (x for x in EXTRAS if x.partition(".")[0] in greeting.ops.intersection(ops))
    yield "extras that it does not list", [x for x in extras if x not in greeting.extras]
    squares: dict[tuple[str, str], list[Result]] = {}
    for result in (x for x in results if x.op in greeting.ops):
        squares.setdefault((result.dtype.name, result.op), []).append(result)
    declined: dict[str, list[str]] = {}
    for (name, op), own in squares.items():
        if not judged_anything(own):
            declined.setdefault(f"ops in {name}", []).append(op)
            continue
        if any(x.is_barely_judged for x in own):
            declined.setdefault(f"most cases of some law in {name}", []).append(op)
        for x in (x for x in own if x.law in _OF_DERIVATIVES and x.cases and not x.judged):
            declined.setdefault(f"{_OF_DERIVATIVES[x.law]} in {name}", []).append(op)
    yield from sorted(declined.items(), reverse=True)
    full = (x.op for x in results if OUT_OF_MEMORY in x.tally.reasons.get(Verdict.UNSUPPORTED, ()))
    yield "cases for which its memory ran out", list(dict.fromkeys(full))
    if schemes := {name for x in results for name in x.tally.reach.schemes}:
        yield "block schemes", [name for name in SCHEMES if name not in schemes]
    if "grad" not in greeting.ops:
        yield "gradients", ["it lists no grad"]
    elif "jvp" not in greeting.ops:
        yield "forward mode", ["it lists no jvp"]
    if any(x.law == "op.layouts" for x in results):
        needs = {name: set(layout.needs) - greeting.ops for name, layout in LAYOUTS.items()}
        lacking = " or ".join(sorted(set().union(*needs.values())))
        yield f"layouts, as it lists no {lacking}", [name for name, ops in needs.items() if ops]
        if not greeting.negative_axes:
            yield "negative axes", ["its greeting does not offer them"]


def not_reached(results: Sequence[Result], greeting: Greeting) -> dict[str, list[str]]:
    return {what: places for what, places in _gaps(results, greeting) if places}
