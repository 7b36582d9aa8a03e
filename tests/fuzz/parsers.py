"""Fuzzes every parser of what gradlaw does not control. Only a GradlawError may come out.

    pip install atheris
    python tests/fuzz/parsers.py CORPUS_FOLDER -max_total_time=3600

The first byte of an input picks the parser. An empty corpus folder is filled with valid inputs.
"""

import contextlib
import io
import json
import random
import sys
import tempfile
from itertools import islice
from pathlib import Path

import atheris
import numpy as np
from safetensors.numpy import save

with atheris.instrument_imports(include=["gradlaw"]):
    from gradlaw.backends.base import Greeting
    from gradlaw.backends.wire import PACKED
    from gradlaw.check.vectors import vectors
    from gradlaw.diff.comparison import Allowance
    from gradlaw.diff.report import report_of
    from gradlaw.engine.costs import require_affordable
    from gradlaw.files.cases import parse_cases, read_case, read_reply
    from gradlaw.files.json_text import parse_line
    from gradlaw.files.locks import load_lock, lock_text
    from gradlaw.files.profiles import parse_profile
    from gradlaw.files.tensor_files import reading, tensors_in
    from gradlaw.spec.errors import GradlawError
    from gradlaw.spec.families import FORWARD_OPS
    from gradlaw.spec.formats import float16
    from gradlaw.spec.ops import OPS

SAMPLES = Path(__file__).parents[1] / "cases"
_FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(_FOLDER.name, "input")
GREETING = (
    '{"gradlaw": 1, "name": "b", "dtypes": ["float32", "bf16"], "ops": ["add", "grad"],'
    ' "version": "1", "device": "cpu", "compiles": true}'
)
PROFILE = """gradlaw = 1
backend = "b"
[conventions.subnormals]
add = "flushed"
mul = { float32 = "flushed" }
[ulps]
exp = { float32 = 2, bf16 = 1 }
log = 1
"""


def case_text(data):
    for _, case in parse_cases(data.decode(errors="replace"), "fuzz.json"):
        json.dumps(case.to_json())
        case.program.refusal()


def protocol_line(data):
    require_affordable(read_case(parse_line(data)).program, on_reference=True)


def greeting(data):
    Greeting.read(parse_line(data)).to_json()


def reply(data):
    read_reply(parse_line(data)).to_json()


def packed_reply(data):
    read_reply(parse_line(data), PACKED.read).to_json()


def profile(data):
    parse_profile(data.decode(errors="replace"), "fuzz.toml")


def lock(data):
    SCRATCH.write_bytes(data)
    lock_text(load_lock(SCRATCH))


def tensor_file(data):
    SCRATCH.write_bytes(data)
    with contextlib.ExitStack() as closing:
        tensors = tensors_in(SCRATCH, float16, closing)
        with reading(SCRATCH):
            report_of(tensors, tensors, Allowance(), ("A", "B"))


PARSERS = (case_text, protocol_line, greeting, reply, packed_reply, profile, lock, tensor_file)


def one_input(data):
    if data:
        with contextlib.suppress(GradlawError):
            PARSERS[data[0] % len(PARSERS)](data[1:])


ODD_VALUES = (None, True, -1, 0, 1, 2, 3, 0.5, 2**31, 2**62, 1e308, float("nan"), "", "x", [], {})


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(data, max_size, seed):
    """Half the time it changes one value and keeps the JSON whole, to get past the syntax."""
    dice = random.Random(seed)
    with contextlib.suppress(ValueError, TypeError, IndexError, RecursionError):
        if dice.random() < 0.5:
            document = json.loads(data[1:])
            found = list(places(document))
            (holder, key), (other, other_key) = dice.choice(found), dice.choice(found)
            odd = dice.choices(ODD_VALUES, k=dice.randrange(5))
            options = [odd, [dice.randrange(-1, 4) for _ in odd], *odd, other[other_key]]
            holder[key] = dice.choice(list(OPS) if key == "op" else options)
            return (data[:1] + json.dumps(document).encode())[:max_size]
    return atheris.Mutate(data, max_size)


def valid_inputs():
    yield greeting, GREETING
    yield profile, PROFILE
    yield lock, (SAMPLES.parent / "gate" / "stored" / "version1.lock").read_text()
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    yield tensor_file, save({"x": array})
    for write in (np.save, np.savez, np.savez_compressed):
        write(file := io.BytesIO(), array.T)
        yield tensor_file, file.getvalue()
    yield packed_reply, '{"outputs": {"y": {"dtype": "f32", "shape": [1], "packed": "AACAPw=="}}}'
    for op in FORWARD_OPS:
        for vector in islice(vectors(op, float16), 5, 8):
            if len(text := json.dumps(vector.program.to_json())) < 2000:
                yield protocol_line, text
    for path in sorted(SAMPLES.glob("*.jsonl")):
        for line in path.read_text().splitlines():
            case = json.loads(line)
            yield case_text, f"[{json.dumps(case, indent=1)}]"
            yield reply, json.dumps(case.pop("expect"))
            yield protocol_line, json.dumps(case)


def main():
    folders = [Path(argument) for argument in sys.argv[1:] if not argument.startswith("-")]
    if folders and not folders[0].is_file() and not any(folders[0].glob("*")):
        folders[0].mkdir(parents=True, exist_ok=True)
        for index, (parser, text) in enumerate(valid_inputs()):
            content = bytes([PARSERS.index(parser)]) + (
                text.encode() if isinstance(text, str) else text
            )
            (folders[0] / f"valid-{index}").write_bytes(content)
    atheris.Setup(sys.argv, one_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
