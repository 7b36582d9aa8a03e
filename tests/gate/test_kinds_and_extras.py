"""A lock covers masks, indices, kinds and extras, on cases that it keeps itself."""

import json
import tomllib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from gradlaw.files.locks import load_lock, lock_text

pytestmark = pytest.mark.slow

KINDS = """
dtypes += ["bool", "int32", "int64"]
ops = dict(neg=np.negative, add=np.add, less=np.less, take=np.take, logical_not=np.logical_not)
ops["argsort"] = lambda x, axis: np.argsort(x, axis, kind="stable")
"""
PLAIN = """
def norm(x, eps, weight=None):
    weight = None if weight is None else gl.tensor(weight)
    return gl.rms_norm(gl.tensor(x), eps, weight=weight).numpy()

ops = dict(rms_norm=lambda x, eps: norm(x, eps))
"""
WEIGHTED = PLAIN + "ops['rms_norm'] = norm\n"
UNWEIGHTED = PLAIN + "ops['rms_norm'] = lambda x, eps, weight=None: norm(x, eps)\n"


def valid(name, document):
    schema = files("gradlaw") / "schemas" / f"{name}.schema.json"
    Draft202012Validator(json.loads(schema.read_text())).validate(document)
    return document


@pytest.mark.parametrize(
    ("op", "dtype", "edit", "known_as"),
    [
        ("add", "int64", "lambda a, b: (a + 0.0 + b).astype(a.dtype)", "add.int64.forward"),
        ("less", "float32", "np.less_equal", "less.float32.forward:discrete"),
        ("logical_not", "bool", "np.copy", "logical_not."),
        ("argsort", "int32", "lambda x, axis: np.argsort(x.astype('f4'), axis)", "argsort.int32"),
        ("take", "float32", "lambda x, i, axis: np.take(x, abs(i), axis, mode='wrap')", "take."),
    ],
)
def test_a_wrong_mask_index_or_integer_breaks_the_gate(project, op, dtype, edit, known_as):
    project.edit(KINDS)
    assert project.locks("--op", op, "--dtype", dtype).returncode == 0
    assert project.gates().returncode == 0
    project.edit(f"{KINDS}ops['{op}'] = {edit}")
    finished = project.gates("--json", "a.json", "--html", "a.html")
    report = valid("gate", json.loads(Path("a.json").read_text()))
    result = report["results"][0]
    assert (finished.returncode, result["status"], result["dtype"]) == (1, "broken", dtype)
    assert result["known_as"][0].startswith(known_as)
    assert op == "take" or (result["ulps"] == 0 and "0x" not in result["example"]["was"])
    assert dtype in Path("a.html").read_text()
    assert project.gates("--update", "--accept", f"{op}=known").returncode == 0
    valid("lock", tomllib.loads(project.lock.read_text()))
    assert project.gates().returncode == 0


def test_an_extra_is_locked_and_is_judged_when_it_is_gained(project):
    project.edit(PLAIN)
    project.locks("--corpus", 1)
    project.edit(UNWEIGHTED)
    assert "broken     rms_norm" in project.gates().stdout
    project.edit(WEIGHTED)
    finished = project.gates("--update")
    assert (finished.returncode, project.gates().returncode) == (0, 0)
    project.edit(UNWEIGHTED)
    assert "weight=" in project.gates().stdout


@pytest.mark.parametrize(("is_old", "status"), [(False, 1), (True, 0)])
def test_a_kind_is_judged_unless_it_is_gradlaw_that_has_gained_it(project, is_old, status):
    project.edit("ops = dict(flip=np.flip)")
    project.locks("--corpus", 1)
    if is_old:
        lock = load_lock(project.lock)
        project.lock.write_text(lock_text(replace(lock, newer=("flip", "silu"))))
    project.edit(
        "dtypes += ['int32']\n"
        "ops = dict(flip=lambda x, axis: x if x.dtype.kind == 'i' else np.flip(x, axis))"
    )
    finished = project.gates()
    assert finished.returncode == status
    assert "flip" in finished.stdout and "int32" in finished.stdout


def test_a_backend_with_no_float_is_locked(project):
    project.edit("dtypes, ops = ['int32'], dict(sub=np.subtract, exp=np.exp)")
    assert project.locks().returncode == 0
    assert list(tomllib.loads(project.lock.read_text())["results"]) == ["sub.int32.forward"]
    assert project.gates().returncode == 0


@pytest.mark.parametrize("damage", ["not json", '{"gradlaw": 1}', "[" * 5000])
def test_own_cases_that_are_damaged_say_nothing_of_the_backend(project, damage):
    project.edit(KINDS)
    project.locks("--op", "logical_not")
    lock = load_lock(project.lock)
    records = {place: replace(record, cases=damage) for place, record in lock.records.items()}
    project.lock.write_text(lock_text(replace(lock, records=records)))
    finished = project.gates()
    assert finished.returncode == 2 and "are not those that were locked" in finished.stderr
