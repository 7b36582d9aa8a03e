"""The mutants are what their names say, and the score hides no survivor."""

import os
import signal
import time

import pytest

from mutation.forking import Died, HarnessError, in_forks
from mutation.hunting import Fate
from mutation.mutants import mutants_of
from mutation.notes import Note, read_notes
from mutation.scoring import score

SOURCE = '''\
LIMIT = 3


class Op:
    """Not this."""

    arity: "Count" = 2

    @cache
    def run(self, é):
        check()
        if (é + 1) * (é + 1) < LIMIT:
            raise Refusal("nor this", 7)
        match é:
            case []:
                return
            case _:
                return é
'''
MUTANTS = mutants_of("spec/a.py", SOURCE)
BY_NAME = {mutant.name.removeprefix("spec/a.py: "): mutant for mutant in MUTANTS}


@pytest.mark.parametrize(
    ("name", "old", "new", "line"),
    [
        ("module: LIMIT = «3→4»", "3", "4", 1),
        ('Op: arity: "Count" = «2→None»', "= 2", "= None", 7),
        ("Op.run: «check()→pass»", "check()", "pass", 11),
        ("Op.run: if (é + 1) * (é «+→-» 1) < LIMIT:", "* (é + 1)", "* (é - 1)", 12),
        ("Op.run: if (é + 1) * (é + 1) «<→<=» LIMIT:", "<", "<=", 12),
        ('Op.run: «raise Refusal("nor this", 7)→pass»', 'raise Refusal("nor this", 7)', "pass", 13),
    ],
)
def test_a_mutant_makes_the_change_in_its_name(name, old, new, line):
    mutant = BY_NAME[name]
    assert (mutant.source, mutant.line) == (SOURCE.replace(old, new), line)
    assert mutant.in_function == name.startswith("Op.run")


def test_every_mutant_compiles_and_differs_from_the_others():
    assert len({SOURCE, *(mutant.source for mutant in MUTANTS)}) == 1 + len(BY_NAME) == 15
    for mutant in MUTANTS:
        compile(mutant.source, mutant.name, "exec")


def test_annotations_docstrings_and_messages_are_left_alone():
    for mutant in MUTANTS:
        assert '"Count"' in mutant.source and "Not this." in mutant.source
        assert '("nor this", 7)' in mutant.source or "raise" not in mutant.source


def test_equal_lines_get_different_names():
    names = [mutant.change for mutant in mutants_of("a.py", "f()\nf()\n")]
    assert names == ["«f()→pass»", "«f()→pass» #2"]


def scored(survivors, notes):
    fates = {x.name: Fate("refuted", "a law") for x in MUTANTS[:10]}
    fates |= {x.name: Fate("survived") for x in MUTANTS[:survivors]}
    noted = {x.name: Note(kind, "why") for x, kind in zip(MUTANTS, notes, strict=False)}
    return score(MUTANTS[:10], fates, noted)


def test_only_equivalent_mutants_leave_the_count():
    table, problems = scored(4, ["equivalent", "equivalent", "guard", "gap"])
    assert "| all | 10 | 6 | 2 | 1 | 1 | 0 | 60.0% | 75.0% |" in table
    assert problems == ["fewer than 95% are killed, without the equivalent ones"]
    assert scored(2, ["equivalent"] * 2)[1] == []


def test_a_survivor_with_no_note_and_a_stale_note_are_problems():
    assert scored(1, [])[1][0] == f"survives, at line 1: {MUTANTS[0].name}"
    assert scored(0, ["equivalent"])[1] == [f"stale note, refuted in `a law`: {MUTANTS[0].name}"]
    assert scored(0, ["gap"])[0][0].startswith("stale note") and not scored(0, ["gap"])[1]
    assert score([], {}, {"gone": Note("gap", "why")})[1] == ["stale note, no such mutant: gone"]


NOTE = '[[note]]\nkind = "gap"\nwhy = "Because."\nmutants = ["a"]\n'


def test_notes_are_read_as_editors_save_them(tmp_path):
    (tmp_path / "a.toml").write_bytes(NOTE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_notes(tmp_path) == {"a": Note("gap", "Because.")}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (NOTE * 2, "two notes on a"),
        (NOTE.replace("gap", "fine"), "a kind among"),
        (NOTE.replace("Because.", " "), "needs a reason"),
        (NOTE.replace("mutants", "mutant"), "'mutants' is missing"),
        (NOTE[:-3], "a.toml"),
    ],
)
def test_a_bad_note_names_its_cause(text, said, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(HarnessError, match=said):
        read_notes(tmp_path)


def spin(clock):
    clock.start("spinning", 0.05)
    while True:
        pass


def sleep(clock):
    clock.start("sleeping", 0.2)
    time.sleep(0.4)
    return "awake"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_is_bounded_by_processor_time_alone():
    tasks = {"spin": spin, "sleep": sleep, "exit": lambda clock: os._exit(3)}
    assert dict(in_forks(tasks.items(), jobs=2)) == {
        "spin": Died("spinning", -signal.SIGPROF),
        "sleep": "awake",
        "exit": Died("", 3),
    }
