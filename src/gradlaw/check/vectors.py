"""`vectors`: cases with the spec's words, for test suites that have no Python."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.kernels import FAST
from gradlaw.files.corpus import dtypes_of
from gradlaw.files.text import read_text, require_writable, write_text
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call, call, draw_call
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.operands import variant
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.judge.steps import Walk
from gradlaw.spec.cases import Case, Outputs, Refused
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.spec.families import BINARY, FORWARD_OPS, PUBLIC_OPS, UNARY, having
from gradlaw.spec.formats import DTYPES, FORMATS, KINDS, Format
from gradlaw.spec.ops import Cast, Remainder, Staircase
from gradlaw.spec.profile import SPEC
from gradlaw.spec.program import FORMAT_VERSION, Program
from gradlaw.workers.tasks import Progress

SUITE_VERSION = 2
"""Raised whenever a file of the suite changes. A test holds the suite's digest."""

INDEX = "index.txt"
_HEADING = "# gradlaw vectors"
_MOST_REFUSALS, _MOST_VARIANTS = 6, 24
_FOR_THE_STANDARD_CALL = (
    *(palettes.integers, palettes.ordinary, palettes.cancelling),
    *(palettes.negative_zeros, palettes.one_nan, palettes.ties),
)


def vectors(op: str, dtype: Format) -> Iterator[Case]:
    """The cases of one file. They do not depend on what else was selected."""
    calls = chain(_calls(op, dtype), _further(op)) if dtype.is_float else _of_a_kind(op, dtype)
    for index, (chosen, palette) in enumerate(calls):
        # The forward step alone serves a backend with no autodiff, and is more often order-proof.
        for kind, cotangent in (("forward", None), ("gradient", _cotangent(palette))):
            values = FixedSource("vectors", op, dtype.name, index)
            program = one_call(chosen, dtype, values, [palette], cotangent)
            if "grad" in program.ops or not cotangent:
                yield _vector(program, f"{op} {dtype} {kind} {index} ({palette.__name__})")
    invalid = invalid_programs(op, dtype, [dtype])
    for index, program in enumerate(invalid[:: len(invalid) // _MOST_REFUSALS + 1]):
        refused = Refused(type(program.refusal()).__name__)
        yield Case(program.resolved(), f"{op} {dtype} refusal {index}", refused, "words")


def _calls(op: str, dtype: Format) -> Iterator[tuple[Call, Palette]]:
    formats = list(FORMATS.values())
    for standard in standard_calls(op, formats):
        yield standard, palettes.edges
        if op not in (*BINARY, *UNARY):  # a drawn call may be too small to tell orders apart
            yield from ((standard, palette) for palette in _FOR_THE_STANDARD_CALL)
    for index, palette in enumerate((palettes.integers, *palettes.PALETTES)):
        yield draw_call(op, FixedSource("vector calls", op, dtype.name, index), formats), palette
    if op in BINARY:
        row = (palettes.EDGE_COUNT,)
        for literal in (2.0, 0.1, -0.0):
            yield call(op, row, literal), palettes.edges
            yield call(op, literal, row), palettes.edges


def _further(op: str) -> Iterator[tuple[Call, Palette]]:
    """Each choice of optional operands and switches, and what only a few ops need."""
    standard = standard_calls(op, list(FORMATS.values()))[0]
    found = (variant(standard, turn) for turn in range(_MOST_VARIANTS))
    for index, other in enumerate(filter(None, dict.fromkeys(found))):
        yield other, palettes.integers
        yield other, (palettes.edges, palettes.ordinary)[index % 2]
    if op in (*having(Staircase), Remainder.name):
        yield standard, palettes.halves
    for kind in KINDS.values() if op == Cast.name else ():
        to_a_kind = call(op, (3 * palettes.EDGE_COUNT,), dtype=kind)
        yield from ((to_a_kind, x) for x in (palettes.edges, palettes.halves, palettes.ordinary))


def _of_a_kind(op: str, kind: Format) -> Iterator[tuple[Call, Palette]]:
    targets = list(DTYPES.values())
    for standard in standard_calls(op, targets):
        yield from ((standard, x) for x in (palettes.edges, palettes.any_word))
    for index, palette in enumerate((palettes.integers, palettes.specials) * 3):
        yield draw_call(op, FixedSource("vector calls", op, kind.name, index), targets), palette
    if op in BINARY:
        yield call(op, (palettes.EDGE_COUNT,), 1.0), palettes.edges
        yield call(op, 1.0, (palettes.EDGE_COUNT,)), palettes.edges


def _cotangent(palette: Palette) -> Palette:
    return palettes.ordinary if palette is palettes.ordinary else palettes.integers


def _vector(program: Program, name: str) -> Case:
    results = tuple(step.out for step in program.steps)
    program = Program(program.inputs, program.steps, results).resolved()
    values = answer(program, FAST).values
    keeps_payload = {s.out for s in program.steps if s.op in CONVENTIONS["nan_payload"].ops}
    any_nan = {}
    for result, words in values.items():
        if not words.dtype.is_float:
            continue
        flat = flat_words(words)
        free = flat == words.dtype.nan if result in keeps_payload else is_nan(flat, words.dtype)
        if free.any():
            any_nan[result] = frozenset(np.flatnonzero(free).tolist())
    expect = Outputs(values, any_nan)
    return Case(program, name, expect, "words" if _leaves_no_choice(program, expect) else "ordered")


@np.errstate(all="ignore")
def _leaves_no_choice(program: Program, expect: Outputs) -> bool:
    """Whether the judge, under the spec's profile, would pass no other words."""
    for _, allowed in Walk(program, expect.values, SPEC).allowed():
        low, high = allowed.low, allowed.high
        one_number = (low == high) & (np.signbit(low) == np.signbit(high)) & ~allowed.nan
        only_nan = np.isnan(low) & np.isnan(high)
        if not np.all((one_number | only_nan) & ~allowed.doubt):
            return False
    return True


def write_vectors(
    folder: Path, ops: Sequence[str], dtypes: Sequence[Format], progress: Progress
) -> tuple[int, int]:
    """Writes OP.FORMAT.jsonl files and their index. Gives the numbers of files and of cases."""
    for op in ops:
        if op == "grad":
            raise BadRequest("`grad` has no file of its own: each op's file holds its gradients")
        if op in PUBLIC_OPS and op not in FORWARD_OPS:
            raise BadRequest(f"`{op}` has no vectors; `gradlaw check` tries it")
        if op not in FORWARD_OPS:
            raise BadRequest(unknown("op", op, FORWARD_OPS))
    files = {
        f"{op}.{dtype}.jsonl": (op, dtype)
        for op in sorted(set(ops or FORWARD_OPS))
        for dtype in dtypes_of(op)
        if not dtypes or dtype in dtypes
    }
    if not files:
        taken = dict.fromkeys(dtype.name for op in ops or FORWARD_OPS for dtype in dtypes_of(op))
        raise BadRequest(f"no op that is named has vectors in that format; try {', '.join(taken)}")
    index = folder / INDEX
    require_writable(index)
    if index.exists() and not read_text(index).startswith(_HEADING):
        raise BadRequest(f"{index} is not an index of vectors, and was left alone")
    lines = [f"{_HEADING}: suite {SUITE_VERSION}, format {FORMAT_VERSION}\n"]
    count = 0
    for done, (name, (op, dtype)) in enumerate(files.items(), 1):
        cases = [json.dumps(case.to_json()) + "\n" for case in vectors(op, dtype)]
        write_text(folder / name, cases)
        lines.append(f"{hashlib.sha256(''.join(cases).encode()).hexdigest()}  {name}\n")
        count += len(cases)
        progress("writing", done, len(files))
    write_text(index, lines)
    return len(files), count
