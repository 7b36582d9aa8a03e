import json
import os
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from browser import browser  # noqa: F401
from commands import GRADLAW, gradlaw
from gradlaw.audit import job
from zoo.overrides import Overriding

pytestmark = pytest.mark.slow

SCRIPT = """
import os, sys, time, torch
from torch import nn

torch.manual_seed(int(os.environ.get("SEED", 0)))
model = nn.Sequential(nn.Linear(8, 8), nn.Sequential(nn.Tanh(), nn.Dropout(), nn.Linear(8, 2)))
model.add_module("<b>last", nn.Softplus())
optimizer = torch.optim.Adam(model.parameters())
for step in range(2):
    model(torch.randn(4, 8)).lgamma().sum().backward()
    optimizer.step()
exec(sys.argv[1] if sys.argv[1:] else "")
"""
REPORTS = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--markdown", "r.md"]


@pytest.fixture(autouse=True)
def script():
    Path("train.py").write_text(SCRIPT)


def with_tanh(change):
    return Overriding("aten.tanh.default", lambda right, x: change(right(x)))


def written():
    return json.loads(Path("r.json").read_text())


def test_a_script_gets_its_own_arguments_and_every_report_is_written():
    line = "print(sys.argv[2:], __name__); os.chdir('..')"
    done = gradlaw("audit", "train.py", *REPORTS, "--", line, "--json", "x")
    assert done.returncode == 0 and "['--json', 'x'] __main__" in done.stdout
    assert written()["passed"] and written()["unsupported"]["aten.lgamma.default"] == 2
    suite = ElementTree.parse("r.xml").getroot()
    assert suite.get("failures") == "0" and suite.find(".//skipped") is not None


@pytest.mark.parametrize(
    ("ending", "is_faulty", "status", "said"),
    [
        ("sys.exit(0)", False, 0, None),
        ("sys.exit(1)", False, 2, "the script exited with 1"),
        ("1 / 0", False, 2, "the script raised ZeroDivisionError: division by zero"),
        ("raise KeyboardInterrupt", False, 130, "it was interrupted"),
        ("1 / 0", True, 1, "the script raised ZeroDivisionError: division by zero"),
    ],
)
def test_the_status_tells_a_violation_from_a_failed_script(ending, is_faulty, status, said):
    with with_tanh(lambda y: y * (1.01 if is_faulty else 1)):
        done = gradlaw("audit", "train.py", "--json", "r.json", "--", ending)
    assert (done.returncode, written().get("error")) == (status, said)
    assert written()["passed"] == (status == 0) and len(written()["results"]) > 100
    assert ("ZeroDivisionError" in done.stderr) == (
        ending == "1 / 0"
    ) and "runpy" not in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_report_so_far(number):
    Path("train.py").write_text(SCRIPT + "print(flush=True)\nwhile True: torch.ones(9999).exp()")
    command = [*GRADLAW, "audit", "train.py", "--json", "r.json", "--save", "t"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        stderr = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and b"Traceback" not in stderr
    assert not written()["complete"] and len(written()["results"]) > 100 and Path("t").exists()


def test_a_findings_case_is_saved_and_replays():
    with with_tanh(lambda y: y * 1.01):
        done = gradlaw("audit", "train.py", "--json", "r.json", "--fail-fast")
    (finding,) = written()["findings"]
    assert done.returncode == 1 and finding["call"] == len(written()["results"]) - 1
    assert finding["counterexample"]["inputs"]["x"]["shape"] == []
    Path("mine.py").write_text(
        "import gradlaw as gl\nit = gl.adapter('numpy').replace(tanh=lambda x: x * 0)"
    )
    case = finding["failure"]["replay"].split()[2]
    assert gradlaw("run", case).returncode == 0
    assert gradlaw("run", case, "--backend", "py:mine:it").returncode == 1
    with with_tanh(lambda y: y * 1.01), pytest.raises(AssertionError, match="not"):
        exec(finding["snippet"], {})


def test_steps_and_modules_can_be_chosen():
    gradlaw("audit", "train.py", "--json", "r.json", "--step", "2-9", "--module", "1.2")
    found = {(x["step"], x["module"] or x["parameter"]) for x in written()["results"]}
    assert found == {(2, "1.2"), (2, "1.2.weight"), (2, "1.2.bias")}


def test_a_long_run_shows_progress(monkeypatch):
    monkeypatch.setattr(job, "_SECONDS_BETWEEN_NOTICES", 0)
    assert "s: step 2, backward 1.0" in gradlaw("audit", "train.py").stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.py"], "no such file"),
        (["train.py", "--step", "0"], "--step takes"),
        (["train.py", "--inputs", "x.npz"], "takes --inputs"),
        (["train.py", "--save", "train.py"], "named twice"),
        (["train.py", "--json", "train.py"], "named twice"),
        (["train.py", "--save", "t", "--against", "t"], "named twice"),
    ],
)
def test_a_bad_request_is_named_and_loses_nothing(arguments, said):
    done = gradlaw("audit", *arguments)
    assert done.returncode == 2 and said in done.stderr
    assert Path("train.py").read_text() == SCRIPT


def test_a_trace_names_the_first_call_that_changed_within_its_bounds():
    assert gradlaw("audit", "train.py", "--save", "a.trace").returncode == 0
    same = gradlaw("audit", "train.py", "--against", "a.trace", "--json", "r.json")
    assert same.returncode == 0 and not written()["against"]["unmatched"]
    with with_tanh(lambda y: y.nextafter(y * 0)):
        changed = gradlaw("audit", "train.py", "--against", "a.trace", "--json", "r.json")
    first = written()["against"]["first_changed"]
    assert changed.returncode == 1 and not written()["findings"]
    assert (first["op"], first["module"], first["step"]) == ("aten.tanh.default", "1.0", 1)
    assert "changed    aten.tanh.default in 1.0, forward" in changed.stdout


def test_other_random_numbers_are_told_of(monkeypatch):
    gradlaw("audit", "train.py", "--save", "a.trace")
    monkeypatch.setitem(os.environ, "SEED", "1")
    done = gradlaw("audit", "train.py", "--against", "a.trace")
    assert "Other random numbers were drawn, first by aten.uniform_" in " ".join(
        done.stdout.split()
    )


def test_a_trace_opens_however_it_was_saved_and_a_spoilt_one_is_refused():
    gradlaw("audit", "train.py", "--save", "a.trace", "--step", "2", "--module", "0")
    text = Path("a.trace").read_text()
    first, *middle, last = text.splitlines(keepends=True)

    def against(content):
        Path("b.trace").write_bytes(content if isinstance(content, bytes) else content.encode())
        return gradlaw("audit", "train.py", "--step", "2", "--against", "b.trace")

    assert against(text.replace("\n", "\r\n").encode("utf-16")).returncode == 0
    for content, said in [
        (text[: len(text) // 2], "cut off"),
        (first + "".join(middle), "cut off"),
        (first + "".join(middle[1:]) + last, "should hold"),
        (text + text, "something follows"),
        (text.replace('"gradlaw": 1', '"gradlaw": 2'), "upgrade gradlaw"),
        (text.replace('"op"', '"ops"'), "unknown field"),
        ('{"gradlaw": 1, "inputs": {}}', "no trace"),
        (b"\x80\x04cos\nsystem\n", "not UTF-8"),
        ("", "empty"),
    ]:
        done = against(content)
        assert done.returncode == 2 and said in done.stderr, (said, done.stderr)


def test_the_page_opens_on_the_first_fault_and_shows_what_was_not_judged(browser):  # noqa: F811
    with with_tanh(lambda y: y * 1.01):
        gradlaw("audit", "train.py", "--html", "r.html")
    page = browser.new_page(viewport={"width": 900, "height": 500})
    page.goto(Path("r.html").absolute().as_uri())
    page.wait_for_selector("summary:focus")
    assert page.locator("summary:focus").inner_text().split()[:2] == ["0", "violation"]
    finding = page.locator("#modules article h3")
    assert "aten.tanh.default in 1.0" in finding.inner_text()
    assert 0 < finding.bounding_box()["y"] < 500
    outside = page.locator("#modules > details > summary").last
    assert outside.locator(".unjudged").inner_text() == "4"
    assert page.get_by_text("<b>last", exact=True).is_visible()
