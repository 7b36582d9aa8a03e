"""Each limit refuses what lies past it, names its flag, and yields to that flag."""

import json
import tracemalloc
from pathlib import Path

import pytest

from commands import case, gradlaw, tensor
from gradlaw.files.cases import parse_cases, reply_pieces
from gradlaw.spec.cases import Outputs
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.limits import Limits, limited
from gradlaw.spec.words import Words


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


def peak_of(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_reply_too_long_to_print_is_refused_from_its_shape():
    run(case())  # so that the imports are not counted
    done, peak = peak_of(lambda: run(case("broadcast_to", tensor([1], []), shape=[2**28])))
    assert (done.returncode, json.loads(done.stdout)["error"]) == (1, "TooLarge")
    assert "--max-line-bytes" in done.stdout and peak < 2**23


@pytest.mark.parametrize("dtype", FORMATS.values(), ids=str)
def test_a_reply_is_printed_in_pieces(dtype):
    many = Words.pack(dtype, (2**17 + 1,), (n % 251 << dtype.bits - 8 for n in range(2**17 + 1)))
    reply = Outputs({'"é': many, "none": Words(dtype, (0, 2), b"")})
    pieces = list(reply_pieces(reply))
    assert "".join(pieces) == json.dumps(reply.to_json()) + "\n"
    assert max(map(len, pieces)) < sum(map(len, pieces)) / 2


@pytest.mark.parametrize(("layout", "between"), [("{}", "\n"), ("[{}]", ",")])
def test_a_file_is_never_held_whole(layout, between):
    one = json.dumps(case() | {"comment": " " * 2**18}, indent=1)
    Path("many.json").write_text(layout.format(between.join([one] * 128)))
    run(case())
    done, peak = peak_of(lambda: gradlaw("run", "many.json"))
    assert (done.returncode, done.stdout.count("\n")) == (0, 128)
    assert peak < Path("many.json").stat().st_size / 3


def test_a_case_on_many_lines_has_the_limit_of_a_line():
    Path("case.json").write_text(text := json.dumps(case(), indent=1))
    assert gradlaw("run", "case.json", "--max-line-bytes", len(text)).returncode == 0
    done = gradlaw("run", "case.json", "--max-line-bytes", len(text) - 1)
    assert done.returncode == 2 and "--max-line-bytes" in done.stderr
