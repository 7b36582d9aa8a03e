"""What the command line asks to have explained: an expression, or a saved case."""

import os
from collections.abc import Sequence
from pathlib import Path

from gradlaw.explain.expressions import parse_expression
from gradlaw.explain.subjects import Subject, differentiated, moved_input, with_tangents
from gradlaw.explain.typed_values import parse_value, parse_values
from gradlaw.files.cases import Located, load_cases
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.spec.formats import format_named
from gradlaw.spec.ops import DERIVATIVES


def subject_of(
    text: str,
    assignments: list[str],
    dtype: str | None,
    cotangent: str | None,
    order: int | None,
    which: str | None,
    tangents: Sequence[str] = (),
) -> Subject:
    is_file = text == "-" or text.lower().endswith((".json", ".jsonl"))
    if is_file or (not assignments and os.path.exists(text)):
        if assignments or dtype:
            raise BadRequest("a saved case has its own values and formats; leave the others out")
        place, case = _picked(load_cases(Path(text)), which)
        subject = Subject(case.name or place, case.program, expect=case.expect)
        by, is_forward = list(case.program.inputs), cotangent is None
        is_steered = order is not None or cotangent is not None or tangents
        if case.program.ops & DERIVATIVES and is_steered:
            raise BadRequest(
                "this case has its own derivatives; drop --order and --cotangent, and --tangent"
            )
    elif which is not None:
        raise BadRequest("--case picks from a file of saved cases, and this is an expression")
    else:
        given = format_named(dtype or "float32")
        values = parse_values(assignments, given)
        by = list(values)
        program = parse_expression(text, values, given)
        subject = Subject(text, program, {name: x.written for name, x in values.items()})
        is_forward = not program.steps and cotangent is None
    start = None
    if cotangent is not None:
        start = parse_value(cotangent, subject.cotangent_format, "the cotangent").words
    whole = differentiated(subject, by, 0 if is_forward and order is None else order, start)
    moves = {}
    for tangent in tangents:
        name, _, value = tangent.rpartition("=")
        x, own = moved_input(subject, by, name.strip() or None)
        if x in moves:
            raise BadRequest(f"{x} has two tangents")
        moves[x] = parse_value(value, own, "the tangent").words
    return with_tangents(whole, subject.program.outputs[-1], moves) if moves else whole


def _picked(cases: list[Located], which: str | None) -> Located:
    if which is None and len(cases) == 1:
        return cases[0]
    for number, located in enumerate(cases, 1):
        if which in (str(number), located.case.name):
            return located
    names = [located.case.name for located in cases if located.case.name]
    problem = "" if which is None else f"{unknown('case', which, names)}; "
    raise BadRequest(
        f"{problem}the file holds {len(cases):,}, so give --case a name, or a number from 1"
    )
