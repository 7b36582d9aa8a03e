"""Locks open as people save them, in every release, and a damaged one is named as such."""

import re
from pathlib import Path

import pytest

from gradlaw.files.locks import load_lock, lock_text
from gradlaw.files.row_recipes import RECIPES
from gradlaw.spec.errors import BadRequest

FIRST_RELEASE = (Path(__file__).parents[1] / "stored/0.2.0/small.lock").read_text()


def test_a_lock_of_the_first_release_opens_whole_and_passes(project):
    project.lock.write_text(FIRST_RELEASE)
    assert lock_text(load_lock(project.lock)) == FIRST_RELEASE
    project.edit("ops['sum_along'] = lambda x, axis: ordered(np.flip(x, axis), axis)")
    assert project.gates().returncode == 0
    project.edit("")
    assert re.search(r"\n  was +\S+  \(0x", project.gates().stdout)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_on_windows(tmp_path, encoding):
    (tmp_path / "a").write_bytes(FIRST_RELEASE.replace("\n", "\r\n").encode(encoding))
    assert lock_text(load_lock(tmp_path / "a")) == FIRST_RELEASE


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (FIRST_RELEASE, "", "empty"),
        (FIRST_RELEASE, "gradlaw = 1\n[ulps]\n", "not a lock"),
        (FIRST_RELEASE, FIRST_RELEASE.partition("[words]")[0], "words: this field is missing"),
        ("gradlaw = 1", "gradlaw = 2", "upgrade gradlaw"),
        ("version = 1", "version = 99", "upgrade gradlaw"),
        ("[results]", "[results]\n<<<<<<< HEAD", "merge conflict"),
        ("[results]", "[result]", "did you mean 'results'"),
        ('"neg.float32.forward"', '"negg.float32.forward"', "did you mean 'neg'"),
        ('"neg.float32.forward"', '"neg.float32.sideways"', "OP.FORMAT.DIRECTION"),
        ('verdict = "exact"', 'verdict = "fine"', "unknown verdict"),
        ("[words]", '[words]\n"neg.float32.forward" = "?:?"', "damaged"),
        ("\n[accepted]", '\n[accepted]\nneg = ""', "needs a written reason"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_lock_is_refused(tmp_path, old, new, said):
    assert old in FIRST_RELEASE
    (tmp_path / "a").write_text(FIRST_RELEASE.replace(old, new, 1))
    with pytest.raises(BadRequest, match=said):
        load_lock(tmp_path / "a")


def test_damaged_words_lose_the_example_but_not_the_change(project):
    project.lock.write_text(re.sub(r'([ae]+:)[^"]{8}', r"\1AAAAAAAA", FIRST_RELEASE))
    finished = project.gates()
    assert finished.returncode == 1 and "changed    sum_along" in finished.stdout


def test_the_gate_runs_nothing_that_the_lock_names(project):
    witness = project.lock.with_name("ran")
    project.lock.write_text(FIRST_RELEASE.replace('"ours"', f'"cmd:touch {witness}"'))
    assert "backend: was cmd:touch" in project.gates("--update").stdout
    assert not witness.exists()


def test_lock_overwrites_no_other_kind_of_file(project):
    project.lock.write_text("precious")
    assert project.locks().returncode == 2
    assert project.lock.read_text() == "precious"


def test_other_inputs_than_the_locked_ones_are_no_change_of_the_backend(project, monkeypatch):
    project.locks("--op", "neg")
    monkeypatch.setitem(RECIPES, "huge", RECIPES["tiny"])
    finished = project.gates()
    assert finished.returncode == 2 and "are not those that were locked" in finished.stderr
