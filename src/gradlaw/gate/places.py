"""What a lock covers. What is newer than the corpus gets cases that the lock itself keeps."""

from gradlaw.backends.base import Greeting
from gradlaw.files.corpus import Corpus, Place, dtypes_of
from gradlaw.gate.corpus_cases import lines_of
from gradlaw.gate.corpus_design import has_refusals
from gradlaw.laws.generators.operands import kinds_missing
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import DIFFERENTIABLE, FORWARD_OPS
from gradlaw.spec.formats import KINDS, Format
from gradlaw.spec.ops import OPS
from gradlaw.spec.symptoms import BACKWARD, FORWARD, REFUSAL, SECOND


def _directions(op: str, dtype: Format) -> list[str]:
    has_gradient = dtype.is_float and op in DIFFERENTIABLE
    gradients = [BACKWARD, *[SECOND] * (dtype.bits > 8)] if has_gradient else []
    return [FORWARD, *gradients, *[REFUSAL] * has_refusals(op, dtype)]


def places(greeting: Greeting, corpus: Corpus) -> list[Place]:
    """Those that the backend lists."""
    frozen = {place[:2] for place in corpus.places}
    newer = [
        Place(op, dtype, direction)
        for op in FORWARD_OPS
        if op in greeting.ops and not kinds_missing(OPS[op], greeting.kinds)
        for dtype in dtypes_of(op)
        if (op, dtype) not in frozen
        for direction in _directions(op, dtype)
    ]
    listed = greeting.ops | ({PROGRAM} if {"add", "mul"} <= greeting.ops else set())
    dtypes = greeting.dtypes + greeting.kinds
    return [
        place
        for place in (*corpus.places, *newer)
        if place.op in listed and place.dtype in dtypes and corpus.includes(place)
        if "grad" in listed or place.direction not in (BACKWARD, SECOND)
    ]


def lacked_by(corpus: Corpus) -> set[str]:
    """The names of the ops and the kinds that gradlaw has, and this corpus has not."""
    held = {name for op, dtype, _ in corpus.places for name in (op, dtype.name)}
    return {*FORWARD_OPS, *KINDS} - held


def own_cases(place: Place, corpus: Corpus) -> str:
    """As the corpus would hold them. Where it has the place, they are those of the extras."""
    is_frozen = place in corpus.places
    if is_frozen and (place.op == PROGRAM or not OPS[place.op].added):
        return ""
    return "\n".join(
        line.case
        for line in lines_of(place.op, place.dtype).get(place, ())
        if line.has_extras or not is_frozen
        if line.is_among_few or corpus.shapes == "all"
    )
