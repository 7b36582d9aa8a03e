"""The laws of invariance, tried on a model's own calls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from gradlaw.audit.calls import Call
from gradlaw.audit.claims import Claim, Formula, in_a_format
from gradlaw.audit.memory import zeros_at
from gradlaw.audit.replays import Operands
from gradlaw.fast.arrays import Array, to_words
from gradlaw.laws.judge.axes import Axes
from gradlaw.laws.judge.rule import rule_on
from gradlaw.laws.search.pairs import row_choices
from gradlaw.laws.search.pieces import Piece, part_of
from gradlaw.spec.verdicts import Aspect, Fault


class Variation(NamedTuple):
    how: str
    operands: Operands
    rows: range | None = None
    """Of the first result, those that the varied call gives."""


def _repeated(call: Call, formula: Formula) -> Iterator[Variation]:
    return iter([Variation("the same call again", {})] * 2)


def _in_fewer_rows(call: Call, formula: Formula) -> Iterator[Variation]:
    claim = formula.claims[0]
    tied = Axes(claim.steps, claim.signatures).free(claim.result).get(0)
    if not (tied and call.has_batch_rows and claim.position == 0):
        return
    count = claim.signatures[claim.result].shape[0]
    places = {at: tied[formula.operand_names[at]] for at in formula.places(set(tied))}
    for how, rows in row_choices(count) if places else ():
        operands = {at: part_of(call.operands[at], {axis: rows}) for at, axis in places.items()}
        yield Variation(how, operands, rows)


def _laid_out(x: Array, order: str, offset: int) -> Array:
    fresh = zeros_at(x.size, x.dtype, offset).reshape(x.shape, order="C" if order == "C" else "F")
    fresh[...] = x
    return fresh


def _in_other_layouts(call: Call, formula: Formula) -> Iterator[Variation]:
    operands = {at: call.operands[at] for at in formula.reads}
    yield Variation("row-major operands", {at: _laid_out(x, "C", 0) for at, x in operands.items()})
    shifted = {at: _laid_out(x, "C", x.itemsize) for at, x in operands.items()}
    yield Variation("operands that start one element later", shifted)
    # A layer's kernel may count on the layout that the layer itself always hands it.
    is_bare = "backward" not in call.op and len(call.results) == 1
    if is_bare and all(x.ndim <= 3 for x in operands.values()):
        yield Variation(
            "column-major operands", {at: _laid_out(x, "F", 0) for at, x in operands.items()}
        )


LAWS: dict[str, Callable[[Call, Formula], Iterator[Variation]]] = {
    "invariance.repeat": _repeated,
    "invariance.batch": _in_fewer_rows,
    "invariance.layout": _in_other_layouts,
}


def _is_tried(formula: Formula) -> bool:
    """Not where the words are open, or are only moved."""
    claims = formula.claims
    return any(not x.is_moving for x in claims) and not any(x.reason for x in claims[:1])


def breach(law: str, call: Call, formula: Formula) -> tuple[bool, Fault | None]:
    """Whether the law could be tried, and the first word that changed."""
    was_tried = False
    for how, operands, rows in LAWS[law](call, formula) if _is_tried(formula) else ():
        other = call.again(operands)
        claims = [x for x in formula.claims[: 1 if rows else None] if other and not x.reason]
        for claim in claims:
            own, varied = (_result(each, claim) for each in (call, cast("Call", other)))
            piece: Piece = {0: rows} if rows else {}
            if (own := part_of(own, piece)).shape != varied.shape:
                continue
            was_tried, name = True, call.results[claim.position].name
            ruling = rule_on(name, to_words(own), to_words(varied))
            if ruling.wrong.any():
                fault = ruling.fault(Aspect.CLAIM)
                return True, replace(fault, message=f"It gives other words for {how}.")
    return was_tried, None


def _result(call: Call, claim: Claim) -> Array:
    found = call.results[claim.position].array
    return np.zeros((0, 0)) if found is None else in_a_format(found)
