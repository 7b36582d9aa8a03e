"""Each limit refuses what lies past it, names its flag, and yields to that flag."""

import json
import tracemalloc
from pathlib import Path

import pytest

from commands import case, gradlaw, tensor
from gradlaw.files.cases import parse_cases
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.limits import Limits, limited


def chain(length):
    steps = [{"out": f"y{n}", "op": "neg", "args": ["x"]} for n in range(length)]
    return case() | {"steps": steps, "outputs": ["y0"]}


def run(document, *options):
    Path("case.json").write_text(json.dumps(document))
    return gradlaw("run", "case.json", *options)


@pytest.mark.parametrize(
    ("flag", "needed", "document"),
    [
        ("--max-rank", 40, case(x=tensor([1], [1] * 40))),
        ("--max-rank", 3, case("reshape", shape=[1, 2, 1])),
        ("--max-elements", 2, case()),
        ("--max-elements", 6, case("broadcast_to", shape=[3, 2])),
        ("--max-steps", 5, chain(5)),
        ("--max-line-bytes", len(json.dumps(case())), case()),
        ("--max-nesting", 4, case()),
    ],
)
def test_a_limit_lies_exactly_where_its_flag_puts_it(flag, needed, document):
    assert run(document, flag, needed).returncode == 0
    done = run(document, flag, needed - 1)
    assert done.returncode != 0
    assert flag in done.stdout + done.stderr


@pytest.mark.parametrize("backend", ["reference", "fast"])
@pytest.mark.parametrize(
    "document",
    [
        case("broadcast_to", shape=[2**40, 2]),
        case("broadcast_to", shape=[2**40, 0, 2]),
        # Only an intermediate of the composite, the padded image, is large.
        case("conv2d", tensor([1], [1] * 4), ["x", "x"], padding=2**20, stride=2**22),
    ],
)
def test_a_tiny_case_cannot_ask_for_a_huge_tensor(document, backend):
    done = run(document, "--backend", backend)
    assert (done.returncode, json.loads(done.stdout)["error"]) == (1, "TooLarge")


def test_hours_of_work_for_reference_are_pointed_to_fast():
    document = case("broadcast_to", tensor([1]), shape=[2000, 2000])
    document["steps"].append({"out": "z", "op": "matmul", "args": ["y", "y"]})
    assert "--backend fast" in run(document, "--backend", "reference").stdout


def test_work_on_an_intermediate_counts_too():
    document = case("conv2d", tensor([1], [1] * 4), ["x", "x"], padding=4000, stride=9000)
    assert "--backend fast" in run(document, "--backend", "reference").stdout


def test_nested_gradients_cannot_grow_without_bound():
    document = case("tanh")
    for order in range(30):
        last = document["steps"][-1]["out"]
        document["steps"].append({"out": f"d{order}", "op": "grad", "args": [last, "x", "x"]})
    assert "primitives (--max-steps)" in run(document, "--max-steps", 100).stdout


def test_a_case_past_a_limit_is_no_violation():
    document = case("broadcast_to", shape=[2, 2], expect={"outputs": {"y": tensor([1], [1])}})
    done = run(document, "--max-elements", 3)
    assert done.returncode == 2
    assert "violation" not in done.stdout


@pytest.mark.parametrize(
    ("flag", "make"),
    [
        ("--max-steps", lambda: json.dumps(chain(100_001))),
        ("--max-rank", lambda: json.dumps(case(x=tensor([1], [1] * 2_000_000)))),
        ("--max-nesting", lambda: "[" + "[]," * 2_000_000 + "[" * 100),
    ],
)
def test_a_large_text_is_refused_before_it_is_parsed(flag, make):
    text = make()
    tracemalloc.start()
    try:
        with limited(Limits(steps=100_000)), pytest.raises(BadRequest, match=flag):
            parse_cases(text, "case.json")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * len(text)


def test_the_step_limit_is_for_each_case_and_not_for_a_file():
    text = "\n".join([json.dumps(chain(3) | {"comment": " " * 2**19})] * 3)
    with limited(Limits(steps=3)):
        assert len(parse_cases(text, "cases.jsonl")) == 3
