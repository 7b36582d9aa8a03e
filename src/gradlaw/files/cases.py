"""Cases and replies, from JSON and from files."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from math import prod
from os.path import isdir
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import to_array
from gradlaw.files.fields import member, only_known, require_version, typed, whole, within
from gradlaw.files.json_text import Misplaced, documents
from gradlaw.files.tensors import read_element, read_tensor
from gradlaw.files.text import line_too_long, read_lines
from gradlaw.spec import limits
from gradlaw.spec.cases import Case, NotOffered, Outputs, Refused, Reply
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadCase, BadRequest, Refusal, TooLarge, brief, unknown
from gradlaw.spec.formats import Format, boolean, float64
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.rounding import float_of
from gradlaw.spec.words import Words

TensorReader = Callable[[object], tuple[Words, frozenset[int]]]

_CASE_FIELDS = ("gradlaw", "name", "compare", "inputs", "steps", "outputs", "expect")
_REPLY_KINDS = ("outputs", "error", "unsupported")
_WORDS_IN_A_PIECE = 2**16


class Located(NamedTuple):
    """A case, and the file and line on which it starts."""

    place: str
    case: Case


def cases_in(paths: Iterable[Path]) -> Iterator[Located]:
    """The cases of files, and of the .json and .jsonl files in folders, one at a time."""
    files = []
    for path in paths:
        inside = sorted([*path.glob("*.json"), *path.glob("*.jsonl")]) if isdir(path) else [path]
        if not inside:
            raise BadRequest(f"{path}: the folder holds no .json or .jsonl file")
        files += inside
    for path in files:
        yield from _parsed(read_lines(path), str(path))


def load_cases(path: Path) -> list[Located]:
    return parse_cases(read_lines(path), str(path))


def parse_cases(text: str | Iterable[str], path: str) -> list[Located]:
    return list(_parsed(text, path))


def _parsed(text: str | Iterable[str], path: str) -> Iterator[Located]:
    line = 0
    try:
        for line, document in documents(text):
            try:
                yield Located(f"{path}:{line}", read_case(document))
            except Refusal as refusal:
                raise Misplaced(line, refusal) from None
    except Misplaced as fault:
        kind = type(fault.refusal).__name__
        raise BadRequest(f"{path}:{fault.line}: {fault.refusal} ({kind})") from None
    if not line:
        raise BadRequest(f"{path}:1: the file is empty: it holds no case")


def case_text(case: Case) -> str:
    return json.dumps(case.to_json()) + "\n"


def case_file_name(case: Case, stem: str) -> str:
    """Named by its content, so that saving another case never replaces it."""
    return f"{stem}.{hashlib.sha256(case_text(case).encode()).hexdigest()[:8]}.json"


def require_printable(program: Program) -> None:
    """Refuses from the shapes a reply that would be longer than any line that gradlaw reads."""
    outputs = [program.signatures[name] for name in program.outputs]
    length = sum(prod(x.shape) * len(f'"{x.dtype.hex(0)}", ') for x in outputs)
    if length > limits.current().line_bytes:
        raise TooLarge(line_too_long(f"the reply, of about {length:,} bytes,"))


def reply_pieces(reply: Reply) -> Iterator[str]:
    """A backend's reply as a line of JSON, which may be far larger than memory."""
    if not isinstance(reply, Outputs) or reply.any_nan:
        yield json.dumps(reply.to_json()) + "\n"
        return
    yield '{"outputs": {'
    for index, (name, words) in enumerate(reply.values.items()):
        head = json.dumps({name: {"dtype": words.dtype.name, "shape": words.shape, "data": []}})
        yield ", " * bool(index) + head[1:].removesuffix("]}}")
        for start in range(0, words.size, _WORDS_IN_A_PIECE):
            yield ", " * bool(start) + _elements_text(
                words, slice(start, start + _WORDS_IN_A_PIECE)
            )
        yield "]}"
    yield "}}\n"


def _elements_text(words: Words, part: slice) -> str:
    if not words.dtype.is_float:
        return json.dumps(to_array(words).reshape(-1)[part].tolist())[1:-1]
    width = words.dtype.bits // 8
    piece = np.frombuffer(words.buffer, f"u{width}")[part].astype(f">u{width}").tobytes()
    return '"0x' + piece.hex(",", width).replace(",", '", "0x') + '"'


def read_case(document: object, tensor: TensorReader = read_tensor) -> Case:
    fields = typed(document, dict)
    require_version(fields)
    only_known(fields, _CASE_FIELDS)
    listed = member(fields, "steps", list)
    with within("steps"):
        limits.check_steps(len(listed))
    inputs = _read_tensors(fields, "inputs", tensor).values
    defined = {name: words.dtype for name, words in inputs.items()}
    steps = []
    for index, step in enumerate(listed):
        with within(f"steps[{index}]"):
            steps.append(_read_step(step, defined))
        defined[steps[-1].out] = _format_of(steps[-1], defined)
    names = member(fields, "outputs", list)
    with within("outputs"):
        outputs = tuple(dict.fromkeys(_defined_name(name, defined) for name in names))
        if not outputs:
            raise BadCase("a case needs at least one output")
    compare = member(fields, "compare", str, "") or None
    with within("compare"):
        if compare not in (None, "words", "ordered"):
            raise BadCase(unknown("comparison", compare, ("words", "ordered")))
    expect = None
    if fields.get("expect") is not None:
        with within("expect"):
            expect = _read_expectation(fields["expect"], outputs)
    name = member(fields, "name", str, "")
    return Case(Program(inputs, tuple(steps), outputs), name, expect, compare)


def _read_tensors(fields: dict[str, Any], field: str, tensor: TensorReader) -> Outputs:
    values, any_nan = {}, {}
    for name, document in member(fields, field, dict).items():
        with within(field), within(name):
            values[name], positions = tensor(document)
        if positions:
            any_nan[name] = positions
    return Outputs(values, any_nan)


def _read_step(document: object, defined: Mapping[str, Format]) -> Step:
    fields = typed(document, dict)
    only_known(fields, ("out", "op", "args", "params"))
    out, name = member(fields, "out", str), member(fields, "op", str)
    with within("out"):
        if out in defined:
            raise BadCase(f"{brief(out)} is already defined; each step defines a new name")
    with within("op"):
        if name not in OPS:
            raise BadCase(unknown("op", name, OPS))
    parameters, listed = member(fields, "params", dict, {}), member(fields, "args", list)
    # null stands for an optional operand that is left out.
    first, optional = len(OPS[name].operands), OPS[name].optional
    given = tuple(
        x.name for x, arg in zip(optional, listed[first:], strict=False) if arg is not None
    )
    last = first + len(optional)
    listed = [arg for at, arg in enumerate(listed) if arg is not None or not first <= at < last]
    with within("params"):
        for operand in (*OPS[name].operands, *optional):
            if operand.name in parameters:
                raise BadCase(f"{operand.name} is an operand of {name}, and so stands in args")
        op = OPS[name].build({"given": given} | {key: whole(x) for key, x in parameters.items()})
    with within("args"):
        beside = _literal_format(op, listed, defined)
        step = Step.of(out, op, tuple(_read_argument(arg, defined, beside) for arg in listed))
        step.check_arguments()
    return step


def _literal_format(op: Op, arguments: Iterable[object], defined: Mapping[str, Format]) -> Format:
    return op.literal_format([defined.get(x) if isinstance(x, str) else None for x in arguments])


def _format_of(step: Step, defined: Mapping[str, Format]) -> Format:
    """For the literals that follow. Those after a step that is refused are never used."""
    beside = _literal_format(step.declaration, step.args, defined)
    formats = (defined[x] if isinstance(x, str) else beside for x in step.args)
    try:
        return step.declaration.result_format(*formats)
    except Refusal:
        return beside


def _read_literal(element: object, beside: Format) -> float:
    if beside is boolean and isinstance(element, bool):
        return float(element)
    number = float_of(float64, read_element(element, float64))
    if not beside.is_float and isinstance(element, int) and number != element:
        raise BadCase(
            f"a literal is a float64, which does not hold {brief(element)};"
            f" give it as an input of {beside}"
        )
    return number


def _read_argument(argument: object, defined: Collection[str], beside: Format) -> Argument:
    if isinstance(argument, dict) and list(argument) == ["literal"]:
        return _read_literal(argument["literal"], beside)
    if argument is None:
        raise BadCase("null can only stand for an optional operand")
    if not isinstance(argument, str):
        raise BadCase(f'expected a name or {{"literal": NUMBER}}, not {brief(argument)}')
    return _defined_name(argument, defined)


def _defined_name(name: object, defined: Collection[str]) -> str:
    if typed(name, str) not in defined:
        raise BadCase(unknown("name", name, sorted(defined)[:1000]))
    return str(name)


def _read_expectation(document: object, outputs: Collection[str]) -> Reply:
    only_known(typed(document, dict), (*_REPLY_KINDS, "message"))
    expect = read_reply(document)
    if isinstance(expect, Outputs):
        with within("outputs"):
            if not expect.values:
                raise BadCase("it expects nothing")
            for name in expect.values:
                _defined_name(name, outputs)
    return expect


def read_reply(document: object, tensor: TensorReader = read_tensor) -> Reply:
    fields = typed(document, dict)
    kinds = [kind for kind in _REPLY_KINDS if fields.get(kind) is not None]
    if len(kinds) != 1:
        raise BadCase('a reply has exactly one of "outputs", "error" and "unsupported"')
    if kinds == ["outputs"]:
        return _read_tensors(fields, "outputs", tensor)
    if kinds == ["error"]:
        return Refused(member(fields, "error", str), member(fields, "message", str, ""))
    return NotOffered(member(fields, "unsupported", str))
