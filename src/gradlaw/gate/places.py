"""What a lock covers. An op that is newer than the corpus gets cases that the lock itself keeps."""

from gradlaw.backends.base import Greeting
from gradlaw.files.corpus import Corpus, Place
from gradlaw.gate.corpus_cases import lines_of
from gradlaw.gate.corpus_design import refused_programs, setting_of
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.symptoms import BACKWARD, DIRECTIONS, REFUSAL, SECOND


def places(greeting: Greeting, corpus: Corpus) -> list[Place]:
    """Those that the backend lists."""
    frozen = {place[:2] for place in corpus.places}
    newer = [
        Place(op, dtype, direction)
        for op in FORWARD_OPS
        for dtype in FORMATS.values()
        if (op, dtype) not in frozen
        for direction in DIRECTIONS
        if direction != SECOND or dtype.bits > 8
        if direction != REFUSAL or refused_programs(setting_of(op, dtype))
    ]
    listed = greeting.ops | ({PROGRAM} if {"add", "mul"} <= greeting.ops else set())
    return [
        place
        for place in (*corpus.places, *newer)
        if place.op in listed and place.dtype in greeting.dtypes and corpus.includes(place)
        if "grad" in listed or place.direction not in (BACKWARD, SECOND)
    ]


def own_cases(place: Place, corpus: Corpus) -> str:
    """As the corpus would hold them. They are empty where it does."""
    if place in corpus.places:
        return ""
    lines = lines_of(place.op, place.dtype)[place]
    return "\n".join(line.case for line in lines if line.is_among_few or corpus.shapes == "all")
