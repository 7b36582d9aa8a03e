"""What users stored with 0.2.0 opens whole. That release wrote the files: never rewrite them.

Its snapshot is read by `0.2.0/test_pinned.py`.
"""

import hashlib
import json
import shutil
import tomllib
from pathlib import Path

import jsonschema
import pytest

from commands import gradlaw
from gradlaw.files.corpus import Corpus, programs_of
from gradlaw.files.locks import load_lock, lock_text
from gradlaw.files.profiles import load_profile, profile_document
from gradlaw.spec.formats import FORMATS

pytestmark = pytest.mark.slow

STORED = Path(__file__).with_name("0.2.0")
OWN = f"py:{Path(__file__).with_name('stored_backends.py')}"
DIGESTS = json.loads((STORED / "corpus1.json").read_text())
BACKENDS = {"fast": "fast", "numpy": "numpy", "zoo": f"{OWN}:zoo"}
# numpy's functions and its BLAS give other last places on other processors.
BY_PROCESSOR = {"exp", "log", "tanh", "sigmoid", "pow", "matmul", "maximum", "minimum", "relu"}
BY_PROCESSOR |= {"max_along", "softmax", "log_softmax", "logsumexp", "cross_entropy"}


@pytest.fixture(autouse=True)
def zoo_is_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")


@pytest.mark.parametrize("op", DIGESTS["ops"])
def test_corpus_1_is_what_the_generators_of_that_release_drew(op):
    digest = hashlib.sha256()
    for place in (place for place in Corpus(version=1).places if place.op == op):
        for shapes in ("all", "few"):
            programs = programs_of(Corpus(shapes=shapes, version=1).cases(place))
            assert programs, place
            for program in programs:
                written = program.to_json(lambda x: [x.dtype.name, x.shape, x.buffer.hex()])
                digest.update(json.dumps(written).encode())
    assert digest.hexdigest()[:16] == DIGESTS["ops"][op]


@pytest.mark.parametrize("name", BACKENDS)
def test_a_lock_opens_whole(name):
    path = STORED / f"{name}.lock"
    assert tomllib.loads(lock_text(load_lock(path))) == tomllib.loads(path.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKENDS)
def test_a_lock_gates_as_unchanged(name):
    lock = STORED / f"{name}.lock"
    options = ["--lock", lock, "--level", "verdicts", "--jobs", 1, "--json", "report.json"]
    done = gradlaw("gate", BACKENDS[name], *options)
    assert done.returncode == 0, done.stdout
    report = json.loads(Path("report.json").read_text())
    results = [each for each in report["results"] if "verdict" in each]
    assert len(results) == len(load_lock(lock).records)
    moved = {x["op"] for x in results if x["status"] not in ("unchanged", "known violation")}
    then, now = ({**x, "gradlaw": "", "threads": ""} for x in report["environment"].values())
    assert moved <= (set() if then == now or name == "fast" else BY_PROCESSOR)


def test_a_profile_opens_whole_and_is_used():
    path = STORED / "numpy.profile.toml"
    read = profile_document(load_profile(str(path)), FORMATS.values())
    assert read == {key: tomllib.loads(path.read_text())[key] for key in ("conventions", "ulps")}
    check = ["check", "numpy", "--op", "sum_along", "--dtype", "f16", "--law", "op", "--jobs", 1]
    assert [gradlaw(*check, "--profile", x).returncode for x in (path, "spec")] == [0, 1]


def test_a_sweep_goes_on():
    state = shutil.copy(STORED / "neg.state", ".")
    shutil.copy(STORED.with_name("stored_backends.py"), ".")  # the state names the module
    part = ["--from", 1, "--to", 4, "--exact", "--backend", "py:stored_backends:halting"]
    done = gradlaw("sweep", "neg", "--dtype", "f32", *part, "--state", state, "--resume")
    assert "going on after 4,194,304 inputs" in done.stderr
    assert "16,777,217 inputs: 1 violation, 16,777,216 exact" in done.stdout


@pytest.mark.parametrize("backend", ["reference", "fast"])
def test_vectors_run(backend):
    count = sum(len(path.read_text().splitlines()) for path in STORED.glob("vectors/*.jsonl"))
    done = gradlaw("run", STORED / "vectors", "--backend", backend)
    assert (done.returncode, done.stdout) == (0, f"{count} cases: {count} exact\n")


def test_a_report_fits_the_schema():
    schema = Path(__file__).parents[2] / "src/gradlaw/schemas/report.schema.json"
    report = json.loads((STORED / "report.json").read_text())
    jsonschema.validate(report, json.loads(schema.read_text()))
