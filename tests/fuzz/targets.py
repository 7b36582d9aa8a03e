"""Every parser of what gradlaw does not control, with valid inputs to start from.

To add one, write a function of bytes under `@target`, and give it samples. The fuzzer and the
property tests then both use it.
"""

import contextlib
import io
import json
import tempfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from safetensors.numpy import save

from gradlaw.backends.base import Greeting
from gradlaw.backends.wire import PACKED
from gradlaw.check.vectors import vectors
from gradlaw.diff.comparison import Allowance
from gradlaw.diff.job import run_diff
from gradlaw.engine.costs import require_affordable
from gradlaw.files.acceptances import add_acceptances, load_acceptances, read_symptom
from gradlaw.files.cases import load_cases, read_case, read_reply
from gradlaw.files.json_text import parse_line
from gradlaw.files.locks import load_lock, lock_text
from gradlaw.files.profiles import load_profile
from gradlaw.spec.errors import GradlawError
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import bfloat16, float16

TESTS = Path(__file__).parents[1]
CASES = [
    json.loads(line)
    for path in sorted((TESTS / "cases").glob("*.jsonl"))
    for line in path.read_text().splitlines()
]
_FOLDER = tempfile.TemporaryDirectory()


class Target(NamedTuple):
    read: Callable[[bytes], object]
    """It may raise a GradlawError, and nothing else."""
    make_samples: Callable[[], Iterable[str | bytes]]

    def samples(self):
        return [x.encode() if isinstance(x, str) else x for x in self.make_samples()]


TARGETS = {}


def target(samples):
    def add(read):
        TARGETS[read.__name__] = Target(read, samples)
        return read

    return add


def saved(data, name="input"):
    path = Path(_FOLDER.name, name)
    path.write_bytes(data)
    return path


@target(lambda: (f"[{json.dumps(case, indent=1)}]" for case in CASES))
def case_file(data):
    for _, case in load_cases(saved(data)):
        json.dumps(case.to_json())
        case.program.refusal()


def _protocol_lines():
    for op in FORWARD_OPS:
        for vector in islice(vectors(op, float16), 5, 8):
            if len(text := json.dumps(vector.program.to_json())) < 2000:
                yield text


@target(_protocol_lines)
def protocol_line(data):
    require_affordable(read_case(parse_line(data)).program, on_reference=True)


GREETING = (
    '{"gradlaw": 1, "name": "b", "dtypes": ["float32", "bf16"], "ops": ["add", "grad"],'
    ' "version": "1", "device": "cpu", "compiles": true}'
)


@target(lambda: [GREETING])
def greeting(data):
    Greeting.read(parse_line(data)).to_json()


@target(lambda: (json.dumps(case["expect"]) for case in CASES))
def reply(data):
    read_reply(parse_line(data)).to_json()


@target(lambda: ['{"outputs": {"y": {"dtype": "f32", "shape": [1], "packed": "AACAPw=="}}}'])
def packed_reply(data):
    read_reply(parse_line(data), PACKED.read).to_json()


PROFILE = """gradlaw = 1
backend = "b"
[conventions.subnormals]
add = "flushed"
mul = { float32 = "flushed" }
[ulps]
exp = { float32 = 2, bf16 = 1 }
log = 1
"""


@target(lambda: [PROFILE])
def profile(data):
    load_profile(str(saved(data)))


def _small_locks():
    return (
        x.read_bytes() for x in sorted(TESTS.glob("stored/*/*.lock")) if x.stat().st_size < 9000
    )


ACCEPTED = """[accepted]
"exp.float32.forward:value:61ulp:high" = "a"
"sum.bf16.backward:gain:0.53%:large:strided" = "b"
"""


def _locks():
    yield from _small_locks()
    failures = b'{ failures = ["neg.float32.forward:noise:4.2x:single"], verdict'
    for text in _small_locks():
        text = text.replace(b"{ verdict", failures).replace(b"[accepted]\n", ACCEPTED.encode())
        yield text.replace(b"corpus = {", b'corpus = { newer = ["silu"],')


@target(lambda: [f"gradlaw = 1\n{ACCEPTED}"])
def acceptances(data):
    """What is read can be written, and then reads the same."""
    reasons = load_acceptances(path := saved(data))
    add_acceptances(path, added := {read_symptom("neg.f64.second:hang"): "new"})
    assert load_acceptances(path) == reasons | added


@target(_locks)
def lock(data):
    lock_text(opened := load_lock(saved(data)))
    assert set(opened.idle_patterns) <= set(opened.accepted)


def _tensor_files():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    yield save({"x": x, "n": np.arange(2), "h": x.astype(ml_dtypes.bfloat16)}, {"a": "b"})
    kinds = (">f8", "u1", "?", "c8", "U2", "M8[s]", "f4,i2", ml_dtypes.bfloat16)
    for array in (x.T, x[0, 0], *(x.astype("i1").astype(kind) for kind in kinds)):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()
    for write in (np.savez, np.savez_compressed):
        write(file := io.BytesIO(), x=x.T, y=x)
        yield file.getvalue()


@target(_tensor_files)
def tensor_file(data):
    """Beside itself, and beside itself with another last byte, so that a difference is told."""
    other = data[:-1] + bytes(byte ^ 1 for byte in data[-1:])
    with contextlib.suppress(GradlawError):
        report = run_diff(saved(data), saved(other, "other"), bfloat16, Allowance())
        json.dumps([str(report), report.to_json()])
    assert run_diff(saved(data), saved(data, "other"), bfloat16, Allowance()).passed
