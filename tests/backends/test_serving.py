"""`serve` and `run`, on the project's own cases and on lines that are none."""

import json
from pathlib import Path

import pytest

from commands import CASE_FILES, case, gradlaw, gradlaw_process, python_backend, tensor
from gradlaw.files.cases import cases_in, read_reply
from gradlaw.laws.search.replay import compared
from gradlaw.spec.verdicts import Verdict

pytestmark = pytest.mark.slow

NEGATED = {"outputs": {"y": tensor(["0xbf800000", "0xc0000000"])}}


def served(backend, lines, *options):
    done = gradlaw_process("serve", backend, *options, stdin=b"\n".join(lines))
    assert done.returncode == 0
    greeting, *replies = map(json.loads, done.stdout.splitlines())
    assert greeting["gradlaw"] == 1
    return replies, done.stderr


@pytest.mark.parametrize("backend", ["reference", "fast"])
def test_run_passes_every_stored_case(backend):
    done = gradlaw("run", *CASE_FILES, "--backend", backend)
    count = len(list(cases_in(CASE_FILES)))
    assert done == (0, f"{count} cases: {count} exact\n", "")


@pytest.mark.parametrize("backend", ["reference", "fast"])
def test_serve_answers_every_stored_case(backend):
    lines = [line for path in CASE_FILES for line in path.read_bytes().splitlines()]
    replies, _ = served(backend, lines)
    for (place, stored), reply in zip(cases_in(CASE_FILES), replies, strict=True):
        verdict = compared(stored.expect, read_reply(reply), by_name=True).verdict
        assert verdict is Verdict.EXACT, place


def test_serve_answers_a_malformed_line_and_goes_on():
    good = json.dumps(case()).encode()
    malformed = [b"hello", b"\xff\xfe", b"[]", b"null", good[:-9], good + good, b'{"gradlaw": 2}']
    too_large = [b"[" * 100, b"x" * 5000]
    lines = [*malformed, *too_large, b"", b" \r", b"\xef\xbb\xbf" + good + b"\r"]
    replies, _ = served("fast", lines, "--max-line-bytes", "1000")
    errors = ["BadCase"] * len(malformed) + ["TooLarge"] * len(too_large)
    assert [reply.get("error") for reply in replies] == [*errors, None]
    assert replies[-1] == NEGATED


def test_serve_keeps_a_librarys_prints_out_of_the_protocol():
    Path("chatty.py").write_text(
        "import os, sys, gradlaw\n"
        "print('imported')\n"
        "def neg(x):\n"
        "    print('from Python'); os.write(1, b'from C'); sys.stdin.read()\n"
        "    return -x\n"
        "backend = gradlaw.Adapter('chatty', dtypes=['float32'], ops={'neg': neg})\n"
    )
    replies, _ = served("py:chatty:backend", [json.dumps(case()).encode()] * 2)
    assert replies == [NEGATED, NEGATED]


def test_serve_outlives_the_backend_behind_it():
    backend = python_backend(Path(__file__).with_name("unruly.py"), "exit")
    lines = [json.dumps(each).encode() for each in (case(x=tensor([1, 2, 3])), case(), case("exp"))]
    (crashed, answered, unlisted), stderr = served(backend, lines)
    assert "exit status 3" in crashed["failure"]
    assert "last words" in stderr
    assert answered == NEGATED
    assert "exp" in unlisted["unsupported"]


@pytest.mark.parametrize(
    ("document", "status", "shown"),
    [
        (case(), 0, json.dumps(NEGATED)),
        (case("sum_along", axis=4), 1, '"error": "BadAxis"'),
        (case(expect=NEGATED), 0, "1 exact"),
        (case(expect={"outputs": {"y": tensor([-1, 2])}}), 1, "violation"),
        (case(expect={"outputs": {"y": tensor([-1, "nan"])}}), 1, "violation"),
        (case(expect={"error": "BadAxis"}), 1, "expects BadAxis"),
    ],
)
def test_the_status_of_run(document, status, shown):
    Path("case.json").write_text(json.dumps(document))
    done = gradlaw("run", "case.json")
    assert done.returncode == status
    assert shown in done.stdout
