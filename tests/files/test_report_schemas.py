"""The schemas of sweep's and diff's reports hold for real ones, and for no damaged one."""

import copy
import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import gradlaw as gl
from commands import gradlaw
from fuzz.damage import places
from gradlaw.workers import choice

SCHEMAS = {
    path.name.removesuffix(".schema.json"): json.loads(path.read_text())
    for path in (files("gradlaw") / "schemas").iterdir()
    if path.name.endswith(".schema.json")
}


def is_valid(name, document):
    return Draft202012Validator(SCHEMAS[name]).is_valid(document)


def report_of(name, *command):
    """It must fit its own schema and no other, and none once any field is spoiled."""
    document = json.loads(gradlaw(*command, "--json", "-").stdout)
    Draft202012Validator(SCHEMAS[name]).validate(document)
    others = {"report", "sweep", "diff", "audit", "unfinished"} - {name}
    assert not any(is_valid(other, document) for other in others)
    spoiled, validator = copy.deepcopy(document), Draft202012Validator(SCHEMAS[name])
    for key in document:
        assert not validator.is_valid({k: v for k, v in document.items() if k != key}), key
    for holder, key in {key: (holder, key) for holder, key in places(spoiled)}.values():
        kept, holder[key] = holder[key], -0.5
        assert not validator.is_valid(spoiled), key
        holder[key] = kept
    assert not validator.is_valid(document | {"other": 1})
    return document


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_is_a_schema_that_the_manual_lists(name):
    Draft202012Validator.check_schema(SCHEMAS[name])
    assert (
        f"`{name}.schema.json`"
        in (Path(__file__).parents[2] / "src/gradlaw/schemas/README.md").read_text()
    )


def test_the_copies_in_sweeps_schema_agree():
    for part in ("profile", "verdict"):
        assert SCHEMAS["sweep"]["$defs"][part] == SCHEMAS["report"]["$defs"][part]


def test_the_copies_in_audits_schema_agree():
    copies = {name: x for name, x in SCHEMAS["audit"]["$defs"].items() if name != "call"}
    assert copies == {name: SCHEMAS["report"]["$defs"][name] for name in copies}


@pytest.mark.slow
def test_an_audit_and_its_trace():
    Path("train.py").write_text(
        "import torch\n"
        "x = torch.ones(16, dtype=torch.bfloat16, requires_grad=True)\n"
        "(x * x).sum().backward()\n"
        "torch.optim.SGD([x], 0.1, fused=True).step()\n"
        "x.detach().mul(0).log().acos()\n"
    )
    gradlaw("audit", "train.py", "--save", "a.trace")
    assert all(is_valid("trace", json.loads(x)) for x in Path("a.trace").read_text().splitlines())
    assert not is_valid("trace", {"op": "aten.neg.default"})
    options = ["--against", "a.trace", "--invariance", "--json", "-"]
    document = json.loads(gradlaw("audit", "train.py", *options).stdout)
    Draft202012Validator(SCHEMAS["audit"]).validate(document)
    assert all(document[x] for x in ("findings", "first", "unsupported", "against", "invariance"))
    assert not is_valid("audit", document | {"results": [{"op": "aten.neg.default"}]})
    assert not is_valid("report", document)


@pytest.mark.parametrize("command", ["cast --dtype f8e5m2 --into f16", "add --dtype f8e5m2"])
def test_a_sweep_that_passes(command):
    document = report_of("sweep", "sweep", *command.split(), "--jobs", 1)
    assert document["passed"]
    assert not is_valid("sweep", document | {"complete": False})


def refuses(x):
    raise ValueError("no")


@pytest.mark.parametrize(
    ("neg", "field"),
    [(lambda x: 0 - x, "violation"), (lambda x: x * x.dtype.type(-2), "worst"), (refuses, "stop")],
)
def test_a_sweep_that_fails(monkeypatch, neg, field):
    backend = gl.Adapter("b", dtypes=["float16"], ops={"neg": np.errstate(all="ignore")(neg)})
    monkeypatch.setattr(choice, "load", lambda *_: backend)
    options = ["--dtype", "f16", "--backend", "b", "--exact", "--jobs", 1]
    document = report_of("sweep", "sweep", "neg", *options)
    assert document[field]
    assert not is_valid("sweep", document | {"passed": True})


def test_diffs():
    x = np.float32([0, 1, 2, np.nan, 4])
    np.savez("a", x=x, n=[1], nan=x[3], same=x, shape=x, a=x)
    np.savez("b", x=[*-x[:1], *x[2:], x[0]], n=[2], nan=x[0], same=x, shape=x[1:], b=x)
    assert report_of("diff", "diff", "a.npz", "a.npz")["same"]
    document = report_of("diff", "diff", "a.npz", "b.npz")
    assert document["tensors"]["x"]["differing"] == 5
    assert not is_valid("diff", document | {"same": True})


def test_a_run_that_was_not_carried_out():
    document = report_of("unfinished", "diff", "a.npy", "absent.npy")
    assert "cannot be read" in document["error"]
    assert not is_valid("unfinished", document | {"passed": True})
