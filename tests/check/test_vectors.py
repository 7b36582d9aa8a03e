"""`vectors`: the same files every time, with words and labels that are true."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gradlaw as gl
from commands import gradlaw, python_backend
from gradlaw.backends.base import ask
from gradlaw.backends.loader import load
from gradlaw.check.vectors import SUITE_VERSION, vectors, write_vectors
from gradlaw.laws.search.replay import compared, profile_for
from gradlaw.spec.formats import FORMATS, float32
from gradlaw.spec.verdicts import Verdict

pytestmark = pytest.mark.slow

# When the digest changes, users' copies are out of date: raise SUITE_VERSION with it.
PUBLISHED = (2, "c2efe6547a3cf041")


def corpus_ops():
    """A fixed list, since a new op only adds files."""
    stored = Path(__file__).parents[1] / "stored" / "0.2.0" / "corpus1.json"
    return sorted(json.loads(stored.read_text())["ops"].keys() - {"program"})


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_suite_changes_only_with_its_version():
    digest, formats = hashlib.sha256(), list(FORMATS.values())
    for index, op in enumerate(corpus_ops()):
        for vector in vectors(op, formats[index % len(formats)]):
            digest.update(json.dumps(vector.to_json()).encode())
    assert (SUITE_VERSION, digest.hexdigest()[:16]) == PUBLISHED


def test_a_file_does_not_depend_on_the_selection_and_reference_agrees():
    assert gradlaw("vectors", "-o", "one", "--op", "sum", "--dtype", "bf16").returncode == 0
    assert gradlaw("vectors", "-o", "four", "--op", "max_pool,sum", "--dtype", "f32,bf16")[0] == 0
    one, four = contents("one"), contents("four")
    assert (len(one), len(four)) == (2, 5)
    assert one["sum.bfloat16.jsonl"] == four["sum.bfloat16.jsonl"]
    heading, entry = one["index.txt"].decode().splitlines()
    assert f"suite {SUITE_VERSION}" in heading
    assert entry == f"{hashlib.sha256(one['sum.bfloat16.jsonl']).hexdigest()}  sum.bfloat16.jsonl"
    assert gradlaw("run", "four", "--backend", "reference").returncode == 0


def test_another_order_of_summation_misses_only_ordered_vectors():
    gradlaw("init", "--lang", "python", ".")
    source, loop = Path("backend.py"), "zip(targets, x.data, strict=True)"
    source.write_text(source.read_text().replace(loop, f"reversed(list({loop}))"))
    seen = Counter()
    with load(python_backend(source)) as backend:
        for op in ("sum_to_size", "broadcast_to", "mul", "sub"):
            for vector in vectors(op, float32):
                reply = ask(backend, vector.program)
                seen[vector.compare, compared(vector.expect, reply, by_name=False).verdict] += 1
    assert seen["words", Verdict.EXACT] > 150
    assert seen["words", Verdict.VIOLATION] == 0 < seen["ordered", Verdict.VIOLATION]

    gradlaw("vectors", "-o", "suite", "--op", "sum_to_size", "--dtype", "f32")
    run = ["run", "suite", "--backend", python_backend(source)]
    assert (gradlaw(*run).returncode, gradlaw(*run, "--exact").returncode) == (0, 1)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--op=addd", "did you mean 'add'?"),
        ("--op=grad", "no file"),
        ("--dtype=f33", "unknown format"),
    ],
)
def test_a_bad_selection_writes_nothing(option, message):
    done = gradlaw("vectors", "-o", "suite", option)
    assert (done.returncode, Path("suite").exists()) == (2, False)
    assert message in done.stderr


def test_someone_elses_index_is_left_alone():
    Path("index.txt").write_text("mine")
    assert gradlaw("vectors", "-o", ".", "--op", "neg").returncode == 2
    assert contents(".") == {"index.txt": b"mine"}


def test_kinds_and_extras_have_vectors():
    assert gradlaw("vectors", "-o", "suite", "--op", "cast,take", "--dtype", "i64,bool")[0] == 0
    files = contents("suite")
    assert len(files) == 5
    assert f"{2**63 - 1}, {-(2**63)}".encode() in files["take.int64.jsonl"]
    assert not any(b'"ordered"' in text for text in files.values())
    assert gradlaw("run", "suite", "--backend", "reference").returncode == 0
    steps = (vector.program.steps[0] for vector in vectors("cross_entropy", float32))
    assert {frozenset(step.declaration.extras) for step in steps} == {
        frozenset(f"cross_entropy.{name}" for name in names)
        for names in ([], ["labels"], ["ignore_index"], ["labels", "ignore_index"])
    }
    done = gradlaw("vectors", "-o", "none", "--op", "exp", "--dtype", "int32")
    assert (done.returncode, Path("none").exists()) == (2, False)


@pytest.mark.parametrize(
    ("ops", "dtypes", "said"),
    [(["mma"], [], "`mma` has no vectors"), ([], [gl.float4_e2m1fn], "try .*float32")],
)
def test_what_has_no_vectors_is_named(ops, dtypes, said, tmp_path):
    with pytest.raises(gl.GradlawError, match=said):
        write_vectors(tmp_path, ops, dtypes, lambda *_: None)


def test_a_replayed_composite_is_probed_with_its_functions():
    def coarse(x):
        y = (1 / (1 + np.exp(-x.astype(np.float64)))).astype(np.float32)
        return np.where((y > 1e-30) & (y < 1), (y.view(np.int32) - 3).view(np.float32), y)

    ops = {"sigmoid": coarse, "silu": lambda x: x * coarse(x)}
    backend = gl.Adapter("coarse", dtypes=["float32"], ops=ops)
    profile = profile_for(backend, list(vectors("silu", gl.float32)), None, lambda *_: None)
    assert profile.ulps["sigmoid", gl.float32] >= 3
