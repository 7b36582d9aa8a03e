"""A kernel's lock: its cases and its words on them, in one .safetensors file.

The file holds the cases themselves, so an upgrade of gradlaw cannot change them. To stay small, it
keeps a short run of each float operand, which is repeated to the operand's shape.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradlaw.diff.comparison import Allowance
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of, to_array, to_words
from gradlaw.files.fields import member, typed
from gradlaw.files.json_text import parse_line
from gradlaw.files.stored import in_memory
from gradlaw.files.tensor_files import reading
from gradlaw.laws.judge.distances import is_nan
from gradlaw.reports.lines import several
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, BadRequest
from gradlaw.spec.formats import Format
from gradlaw.spec.parameters import as_format
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words
from gradlaw.testing.assertions import mismatch
from gradlaw.testing.kernels.examiner import KernelExaminer
from gradlaw.testing.kernels.references import cotangent_name
from gradlaw.testing.kernels.runners import Manner
from gradlaw.testing.pins import changed_environment, read_pins, write_pins

# Primes, so that each operand's values meet ever new ones of the others.
_RUNS = (251, 241, 239, 233, 229, 227)
_WORDS_KEPT, _MOST_SHOWN = 64, 3
_CASES = "kernel_cases"


class LockedCase(NamedTuple):
    dtype: Format
    shapes: dict[str, list[int]]
    layouts: dict[str, str]
    runs: dict[str, Array]
    kept: dict[str, Array]
    """For each result, evenly spaced words and a digest of all."""

    def __str__(self) -> str:
        operands = (x for x in self.shapes if not x.startswith(cotangent_name("")))
        return ", ".join(f"{x}{self.shapes[x]} {self.layouts.get(x, '')}".strip() for x in operands)


def _kept(name: str, words: Words) -> Iterator[tuple[str, Array]]:
    flat, dtype = to_array(words).reshape(-1).copy(), words.dtype
    if dtype.is_float:  # arithmetic leaves a NaN's bits open
        bits_of(flat)[is_nan(bits_of(flat), dtype)] = dtype.nan
    yield name, flat[np.linspace(0, flat.size - 1, min(flat.size, _WORDS_KEPT)).astype(int)]
    whole = bits_of(flat).astype(f"<u{flat.itemsize}").tobytes()
    digest = hashlib.sha256(f"{dtype}{list(words.shape)}".encode() + whole).digest()
    yield f"digest of {name}", np.frombuffer(digest[:16], np.uint8)


def _answer(case: LockedCase, examiner: KernelExaminer) -> dict[str, Array] | str:
    """What is kept of the kernel's words, or what went wrong."""
    inputs = {x: to_words(np.resize(run, case.shapes[x])) for x, run in case.runs.items()}
    try:
        given = examiner.runner.run(inputs, examiner.formula, Manner(case.layouts))
    except Exception as error:
        return f"it raised {type(error).__name__}: {str(error)[:300]}"
    if given.fault:
        return given.fault.message
    return dict(each for name, words in given.values.items() for each in _kept(name, words))


def _difference(now: Mapping[str, Array] | str, then: Mapping[str, Array]) -> str:
    if isinstance(now, str):
        return now
    changed = [
        x
        for x in {**then, **now}
        if x not in now or x not in then or now[x].tobytes() != then[x].tobytes()
    ]
    names = dict.fromkeys(x.removeprefix("digest of ") for x in changed)
    got, owed = ({x: in_memory(side[x]) for x in names if x in side} for side in (now, then))
    among_the_kept = mismatch(got, owed, Allowance(any_nan=True)) or "none differs"
    return (
        f"{', '.join(names)} changed. Of the words that the lock keeps:\n{among_the_kept}"
        if names
        else ""
    )


def locked(
    dtype: Format, examiner: KernelExaminer, passed: Sequence[tuple[Program, Manner]]
) -> Iterator[LockedCase]:
    repeated = {x.name for x in examiner.runner.operands if x.varies}
    for program, manner in passed:
        names = [x.name for x in examiner.runner.operands]
        names += [x for x in program.inputs if x.startswith(cotangent_name(""))]
        flats = {x: to_array(program.inputs[x]).reshape(-1) for x in names}
        runs = {
            x: flat[:n] if x in repeated or x.startswith(cotangent_name("")) else flat
            for (x, flat), n in zip(flats.items(), cycle(_RUNS))
        }
        shapes = {x: list(program.inputs[x].shape) for x in names}
        case = LockedCase(dtype, shapes, dict(manner.layouts), runs, {})
        first = _answer(case, examiner)
        if said := first if isinstance(first, str) else _difference(_answer(case, examiner), first):
            raise AssertionError(
                f"the kernel cannot be locked, since it does not repeat its words on {case}: {said}"
            )
        yield case._replace(kept=dict(first))  # type: ignore[arg-type]


def write_lock(path: Path, cases: Sequence[LockedCase]) -> None:
    tensors = {
        f"{at}/{part}/{name}": in_memory(np.ascontiguousarray(x))
        for at, case in enumerate(cases)
        for part, named in (("run", case.runs), ("kept", case.kept))
        for name, x in named.items()
    }
    listed = [{"dtype": x.dtype.name, "shapes": x.shapes, "layouts": x.layouts} for x in cases]
    write_pins(path, tensors, {_CASES: json.dumps(listed)})


def _case(fields: dict[str, Any], tensors: Mapping[str, Mapping[str, Array]]) -> LockedCase:
    shapes, layouts = member(fields, "shapes", dict), member(fields, "layouts", dict)
    for shape in shapes.values():
        if any(typed(extent, int) < 1 for extent in typed(shape, list)):
            raise BadCase("a case has an extent below 1")
        limits.check_shape(tuple(shape))
    runs, kept = (dict(tensors.get(part, {})) for part in ("run", "kept"))
    if (
        runs.keys() != shapes.keys()
        or not kept
        or not all(x.size and x.dtype in FORMAT_OF for x in runs.values())
    ):
        raise BadCase("a case lacks some of its tensors")
    return LockedCase(
        as_format(member(fields, "dtype", str)),
        shapes,
        {x: typed(y, str) for x, y in layouts.items()},
        runs,
        kept,
    )


def read_lock(path: Path) -> tuple[list[LockedCase], dict[str, str]]:
    with reading(path):
        tensors, metadata = read_pins(path)
        if _CASES not in metadata:
            raise BadCase("this is no kernel's lock; lock_function writes one")
        parts: dict[str, dict[str, dict[str, Array]]] = {}
        for key, x in tensors.items():
            at, part, name = [*key.split("/", 2), "", ""][:3]
            parts.setdefault(at, {}).setdefault(part, {})[name] = x.loaded()
        listed = typed(parse_line(metadata[_CASES].encode()), list)
        return [
            _case(typed(x, dict), parts.get(str(at), {})) for at, x in enumerate(listed)
        ], metadata


def gate(path: Path, dtype: Format, examiner: KernelExaminer) -> int:
    """Raises if any word has changed. It gives the number of cases."""
    __tracebackhide__ = True
    every, metadata = read_lock(path)
    names, cases = (
        {x.name for x in examiner.runner.operands},
        [x for x in every if x.dtype is dtype],
    )
    if not cases or not all(names <= x.runs.keys() for x in cases):
        raise BadRequest(
            f"{path} has no case of the operands {', '.join(sorted(names))} in {dtype}"
        )
    changes = [(x, said) for x in cases if (said := _difference(_answer(x, examiner), x.kept))]
    if not changes:
        return len(cases)
    changes.sort(key=lambda pair: sum(np.prod(shape) for shape in pair[0].shapes.values()))
    shown = [f"on {case}: {said}" for case, said in changes[:_MOST_SHOWN]]
    first = f"changed    {len(changes)} of the {several(len(cases), 'case')} of {path}, in {dtype}"
    last = "check_function says whether the new words are right, and lock_function takes them in."
    raise AssertionError("\n".join([first, *shown, changed_environment(metadata), last]))
