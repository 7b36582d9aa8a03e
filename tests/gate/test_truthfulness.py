"""What a lock knows of a failure, what the backend has gained, and what a report may say."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from commands import gradlaw
from gradlaw.files.locks import load_lock, lock_text

pytestmark = pytest.mark.slow

OFF_BY = """
def off(x):
    y = exp(x)
    return np.where((y > 1) & (y < 1e30), (y.view("u4") + np.uint32({})).view("f4"), y)
ops["exp"] = off
"""
BY_VERDICT = ("--level", "verdicts")
REVERSED = "ops['sum_along'] = lambda x, axis: ordered(np.flip(x, axis), axis)"


def flat(finished):
    return " ".join(finished.stdout.split())


def as_in_0_2(path):
    lock = load_lock(path)
    records = {place: replace(record, failures=()) for place, record in lock.records.items()}
    path.write_text(lock_text(replace(lock, records=records, newer=())))


@pytest.mark.parametrize("is_old", [False, True])
def test_a_known_error_may_shrink_but_not_grow(project, is_old):
    project.edit(OFF_BY.format(61))
    project.locks("--op", "exp", "--corpus", 1, "--accept", "exp=known")
    if is_old:
        as_in_0_2(project.lock)
    for ulps, status in ((61, 0), (50, 0), (62, 1)):
        project.edit(OFF_BY.format(ulps))
        assert project.gates(*BY_VERDICT).returncode == status
    assert "new or worse" in project.gates("--update").stdout
    assert project.gates("--update", "--accept", "exp=still known").returncode == 0
    assert "exp.float32.forward:value:62ulp" in project.lock.read_text()


def test_a_stated_size_leaves_room_for_other_machines(project):
    project.edit(OFF_BY.format(61))
    project.locks("--op", "exp", "--accept", "exp.f32.forward:value:100ulp=known")
    for ulps, status in ((100, 0), (101, 1)):
        project.edit(OFF_BY.format(ulps))
        assert project.gates(*BY_VERDICT).returncode == status


def test_a_crash_that_blinded_an_old_lock_costs_its_own_case():
    folder = Path(__file__).parents[1] / "stored" / "0.2.0"
    backend = f"py:{folder.with_name('stored_backends.py')}:crashing"
    options = ["--lock", folder / "crashing.lock", "--jobs", 1]
    assert gradlaw("gate", backend, *options).returncode == 0
    assert "a wrong value" in gradlaw("gate", f"{backend}_and_wrong", *options).stdout


def test_a_gained_op_is_judged_under_its_own_conventions(project):
    project.locks("--dtype", "f32")
    project.edit("ops['relu'] = lambda x: np.where(x < 0, 0, x)")
    assert "Not locked yet: relu" in project.gates().stdout and project.gates().returncode == 0
    project.edit("ops['abs'] = np.copy")
    finished = project.gates()
    assert finished.returncode == 1 and "newly offered, and fails" in finished.stdout


@pytest.mark.parametrize(("is_old", "status"), [(False, 1), (True, 0)])
def test_an_op_that_gradlaw_has_gained_is_only_listed(project, is_old, status):
    project.edit("del ops['exp'], ops['sum_along']")
    project.locks("--corpus", 1)
    if is_old:
        as_in_0_2(project.lock)
    project.edit("del ops['exp'], ops['sum_along']; ops['silu'] = np.copy")
    finished = project.gates()
    assert finished.returncode == status and "silu" in finished.stdout


def test_every_op_that_is_named_must_be_in_the_lock(project):
    project.locks("--op", "neg")
    finished = project.gates("--op", "neg", "--op", "exp")
    assert finished.returncode == 2 and "no result for exp" in finished.stderr


def test_a_pattern_takes_an_alias_and_says_when_it_matches_nothing(project):
    project.edit("ops['neg'] = lambda x: 0 - x")
    project.locks("--op", "neg")
    entries = '[accepted]\n"NEG.f32" = "by alias"\n"nge" = "a slip"\n'
    project.lock.write_text(project.lock.read_text().replace("[accepted]\n", entries))
    finished = project.gates()
    assert "by alias" in finished.stdout and "'nge', under [accepted]" in finished.stderr
    assert "no reason" not in finished.stdout and "Fixed" not in finished.stdout


@pytest.mark.parametrize("edit", ["lambda x: 2 * exp(x) + (x > 1)", "lambda x: np.epx(x)"])
def test_no_cause_is_guessed(project, edit):
    project.locks("--op", "exp")
    project.edit(f"ops['exp'] = {edit}")
    finished = project.gates()
    assert finished.returncode == 1 and "  cause " not in finished.stdout


def test_a_sum_that_no_longer_overflows_moved_toward_the_exact_value(project):
    project.edit("ops['sum_along'] = lambda x, axis: x.sum(axis)")
    project.locks("--op", "sum_along", "--corpus", 1)
    project.edit("ops['sum_along'] = lambda x, axis: np.flip(x, axis).copy().sum(axis)")
    said = flat(project.gates())
    assert re.search(r"terms \[\S+, \S+, \S+, \S+, \S+\] was -inf .* toward the exact value", said)
    assert said.endswith(f"gradlaw gate ours --lock {project.lock} --update")


def test_an_update_is_reported_as_what_it_was_and_offers_the_newer_corpus(project):
    project.locks("--op", "sum_along", "--corpus", 1)
    project.edit(REVERSED)
    updated = project.gates("--update", "--html", "a.html", "--json", "a.json", "--junit", "a.xml")
    assert updated.returncode == 0 and "--corpus 2" in updated.stdout
    assert (
        "FAILED" not in Path("a.html").read_text() and "<failure" not in Path("a.xml").read_text()
    )
    assert json.loads(Path("a.json").read_text())["updated"]
    assert load_lock(project.lock).corpus.version == 1
    assert "--corpus" not in project.gates("--update", "--corpus", 2).stdout
    assert load_lock(project.lock).corpus.version == 2 and project.gates().returncode == 0


@pytest.mark.parametrize("edit", [REVERSED, "ops['sum_along'] = lambda x, axis: x.mean(axis)"])
def test_a_snippet_fails_until_the_change_is_undone(project, edit):
    def status(code):
        Path("mine.py").write_text(project.source)
        return subprocess.run([sys.executable, "-B", *code], capture_output=True).returncode

    options = ["py:mine:backend", "--lock", "a.lock", "--jobs", "1"]
    project.locks("--op", "sum_along")
    project.lock.rename("a.lock")
    project.edit(edit)
    assert status(["-m", "gradlaw", "gate", *options, "--json", "a.json"]) == 1
    snippets = [x["snippet"] for x in json.loads(Path("a.json").read_text())["findings"]]
    assert status(["-c", snippets[0]]) == 1
    project.edit("")
    assert status(["-c", snippets[0]]) == 0


_COARSE_SIGMOID = """
def sigmoid(x):
    y = (1 / (1 + np.exp(-x.astype(np.float64)))).astype(np.float32)
    return np.where((y > 1e-30) & (y < 1), (y.view(np.int32) - 14).view(np.float32), y)

ops["sigmoid"] = sigmoid
"""


def test_a_composite_may_have_the_errors_of_its_functions(project):
    project.edit(_COARSE_SIGMOID)
    assert project.locks().returncode == 0
    project.edit(_COARSE_SIGMOID + 'ops["silu"] = lambda x: x * sigmoid(x)')
    assert project.gates().returncode == 0
    project.lock.unlink()
    assert "1 result: 1 allowed" in project.locks("--op", "silu").stdout


@pytest.mark.parametrize("op", ["jvp", "mma", "quantize_blocks"])
def test_what_no_lock_covers_is_refused_as_that(project, op):
    finished = project.locks("--op", op, backend="fast")
    assert finished.returncode == 2
    assert "a lock holds no" in finished.stderr


def test_accepting_a_tangent_is_refused_before_the_work(project):
    finished = project.locks("--accept", "exp.float32.tangent=why")
    assert "nor any result to lock" in finished.stderr


def test_a_probe_prints_a_backends_name_as_text(project):
    project.edit('name = "a\\x9b2Jb"')
    printed = gradlaw("probe", "ours", "--jobs", 1).stdout
    assert 'backend = "a\\\\x9b2Jb"' in printed
