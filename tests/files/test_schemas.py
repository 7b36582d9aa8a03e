"""The shipped schemas hold for what gradlaw writes, and refuse what is wrong."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from commands import CASE_FILES, QUICK, case, gradlaw, python_backend, tensor
from gradlaw.backends.loader import load
from gradlaw.check.vectors import vectors
from gradlaw.files.cases import cases_in
from gradlaw.spec.cases import NotOffered
from gradlaw.spec.formats import FORMATS, float8_e5m2, int32, int64

pytestmark = pytest.mark.slow

NAMES = ("case", "reply", "greeting", "profile", "report", "gate", "lock", "accepted")
SCHEMAS = {
    name: json.loads((files("gradlaw") / "schemas" / f"{name}.schema.json").read_text())
    for name in NAMES
}
VALIDATORS = {name: Draft202012Validator(schema) for name, schema in SCHEMAS.items()}


@pytest.mark.parametrize("name", NAMES)
def test_each_is_a_schema_and_its_copies_of_others_agree(name):
    Draft202012Validator.check_schema(SCHEMAS[name])
    own = {
        k: v for k, v in SCHEMAS[name].items() if k[0] != "$" and k not in ("title", "description")
    }
    for part, definition in {name: own, **SCHEMAS[name].get("$defs", {})}.items():
        assert SCHEMAS["report"]["$defs"].get(part, definition) == definition


def test_cases_replies_and_greetings():
    cases = [stored for _, stored in cases_in(CASE_FILES)]
    cases += [list(vectors("sub", dtype))[-8] for dtype in FORMATS.values()]
    cases += [
        vector
        for op, dtype in [
            ("clamp", float8_e5m2),
            ("attention", float8_e5m2),
            ("take", int64),
            ("equal", int32),
        ]
        for vector in list(vectors(op, dtype))[::7]
    ]
    with load("fast") as backend:
        VALIDATORS["greeting"].validate(backend.greeting.to_json())
        for each in cases:
            VALIDATORS["case"].validate(each.to_json())
            VALIDATORS["reply"].validate(backend.answer(each.program).to_json())
    VALIDATORS["reply"].validate(NotOffered("no").to_json())


@pytest.mark.parametrize(
    ("backend", "options", "field"),
    [
        ("fast", ["--op", "add", "--dtype", "f32"], "refutation"),
        ("numpy", ["--op", "exp,sum", "--law", "op.value", "--dtype", "f32"], "reasons"),
        ("numpy", ["--op", "exp", "--law", "op.value", "--dtype", "f32", "--exact"], "failure"),
        ("fast", ["--op", "less,cast", "--dtype", "bool,int32"], "judged"),
        ("exit", ["--op", "neg", "--law", "op.value"], "failure"),
    ],
)
def test_reports(backend, options, field):
    if backend == "exit":
        backend = python_backend(Path(__file__).parents[1] / "backends" / "unruly.py", backend)
    gradlaw("check", backend, *QUICK, *options, "--json", "report.json")
    report = json.loads(Path("report.json").read_text())
    VALIDATORS["report"].validate(report)
    assert any(result.get(field) for result in report["results"])


def test_locks_acceptances_and_the_reports_of_a_gate():
    def valid(name, path, load=json.loads):
        VALIDATORS[name].validate(document := load(Path(path).read_text()))
        return document

    source = "import gradlaw, numpy as np\nbackend = gradlaw.Adapter('b', dtypes=['f32'], ops=OPS)"
    backend, known = ["py:mine:backend", "--jobs", 1], ["--accept", "neg=why"]
    Path("mine.py").write_text(source.replace("OPS", "{'neg': lambda x: 0 - x, 'sum': np.sum}"))
    gradlaw("lock", *backend, "-o", "a.lock", "--corpus", 1, *known)
    assert valid("lock", "a.lock", tomllib.loads)["results"]["neg.float32.forward"]["failures"]
    options = ["--op", "neg", "--budget", "quick", "--accepted", "a.toml", "--json", "a.json"]
    gradlaw("check", *backend, *options, *known)
    assert valid("accepted", "a.toml", tomllib.loads)["accepted"]
    assert valid("report", "a.json")["accepted"]
    ops = "{'neg': np.copy, 'sum': lambda x: np.flip(x).sum()}"
    Path("mine.py").write_text(source.replace("OPS", ops))
    gradlaw("gate", *backend, "--lock", "a.lock", "--json", "a.json")
    fields = {name for result in valid("gate", "a.json")["results"] for name in result}
    assert {"counterexample", "known_as", "example"} <= fields
    valid("lock", Path(__file__).parents[1] / "stored" / "0.2.0" / "numpy.lock", tomllib.loads)


def test_a_probed_profile():
    Path("mine.py").write_text(
        "import gradlaw, numpy\n"
        "ops = {'exp': numpy.exp, 'sum': numpy.sum, 'div': lambda a, b: a * (1 / b)}\n"
        "backend = gradlaw.Adapter('mine', dtypes=['float32'], ops=ops)\n"
    )
    assert gradlaw("probe", "py:mine:backend", "--jobs", 1, "-o", "profile.toml").returncode == 0
    profile = tomllib.loads(Path("profile.toml").read_text())
    VALIDATORS["profile"].validate(profile)
    assert {"conventions", "ulps", "measured"} <= profile.keys()


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("case", case() | {"gradlaw": 2}),
        ("case", case() | {"expected": {}}),
        ("case", case(x=tensor(["0x3f80"]))),
        ("case", case("add", args=["x", 2])),
        ("case", case(x=tensor([True]))),
        ("case", case(x=tensor([1], dtype="bool"))),
        ("case", case(x=tensor([1.5], dtype="int64"))),
        ("case", case(x=tensor([2**31], dtype="int32"))),
        ("reply", {}),
        ("reply", {"error": "E", "unsupported": "both"}),
        ("greeting", {"gradlaw": 1, "name": "b"}),
        ("profile", {"gradlaw": 1, "ulps": {"exp": 99}}),
        ("report", {"gradlaw": 1, "results": []}),
        ("gate", {"gradlaw": 1, "passed": True, "results": []}),
        (
            "lock",
            {"gradlaw": 1, "corpus": {"version": 1, "shapes": "all"}, "results": {}, "words": {}},
        ),
        ("accepted", {"gradlaw": 1, "accepted": {"exp": "a pattern"}}),
        ("accepted", {"gradlaw": 1, "accepted": {"exp.float32.forward:value": "no size"}}),
    ],
)
def test_what_is_wrong_is_refused(name, document):
    assert not VALIDATORS[name].is_valid(document)
