"""Known violations, and updates of the lock."""

import pytest

pytestmark = pytest.mark.slow

LOST_ZERO = "ops['neg'] = lambda x: 0 - x"


@pytest.fixture
def broken(project):
    project.locks("--op", "neg")
    project.edit(LOST_ZERO)
    return project


def test_an_update_takes_in_an_allowed_change(project):
    project.locks("--op", "sum_along")
    project.edit("ops['sum_along'] = lambda x, axis: ordered(np.flip(x, axis), axis)")
    updated = project.gates("--update")
    assert updated.returncode == 0 and "changed    sum_along" in updated.stdout
    assert 'float32 = "right to left"' in project.lock.read_text()
    assert "Not locked" not in project.gates().stdout and project.gates().returncode == 0


@pytest.mark.parametrize("replaces", [lambda x: x.gates("--update"), lambda x: x.locks()])
def test_no_new_violation_gets_into_a_lock_without_a_reason(broken, replaces):
    before = broken.lock.read_bytes()
    finished = replaces(broken)
    assert finished.returncode == 1
    assert "--accept neg.float32.forward=REASON" in finished.stdout + finished.stderr
    assert broken.lock.read_bytes() == before


def test_locking_again_keeps_an_old_violation_and_takes_a_new_one_with_its_reason(broken):
    assert broken.locks("--op", "neg", "--accept", "neg=it is 0 - x").returncode == 0
    broken.lock.unlink()
    assert [broken.locks("--op", "neg").returncode for _ in range(2)] == [0, 0]
    assert "no reason is given" in broken.gates().stdout


def test_an_accepted_violation_passes_until_it_is_fixed(broken):
    assert broken.gates("--update", "--accept", "neg=it is 0 - x, for now").returncode == 0
    known = broken.gates()
    assert known.returncode == 0 and "it is 0 - x, for now" in known.stdout
    assert broken.locks("--op", "neg").returncode == 0
    assert "it is 0 - x, for now" in broken.lock.read_text()

    broken.edit("")
    fixed = broken.gates()
    assert fixed.returncode == 1 and "a known violation is gone" in fixed.stdout
    on_another_machine = broken.gates("--level", "verdicts")
    assert on_another_machine.returncode == 0 and "acceptance can go" in on_another_machine.stdout
    assert "no longer accepted: neg" in broken.gates("--update").stdout
    assert "for now" not in broken.lock.read_text()


def test_a_known_violation_hides_no_other_fault(broken):
    broken.gates("--update", "--accept", "neg=known")
    broken.edit("ops['neg'] = lambda x: (0 - x) * (1 + (x.size > 4096))")
    assert broken.gates().returncode == 1
    assert broken.gates("--level", "verdicts").returncode == 1


def test_a_reason_can_be_written_by_hand_with_or_without_quotes(project):
    project.edit(LOST_ZERO)
    assert "no reason is given" in project.locks("--op", "neg").stdout
    text = project.lock.read_text()
    for key in ("neg.float32", '"neg.*.forward"'):
        project.lock.write_text(text.replace("[accepted]\n", f'[accepted]\n{key} = "by hand"\n', 2))
        assert "(forward): by hand" in project.gates().stdout


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--update", "--accept", "neg"], "needs a written reason"),
        (["--update", "--accept", "neg= "], "needs a written reason"),
        (["--update", "--accept", "exp=why"], "matches no violation"),
        (["--accept", "neg=why"], "needs --update"),
        (["--update", "--op", "neg"], "whole lock"),
        (["--level", "bits"], "unknown level"),
        (["--op", "exp"], "holds no result"),
        (["--json", "numerics.lock"], "named twice"),
    ],
)
def test_a_bad_request_leaves_the_lock_alone(broken, options, said):
    before = broken.lock.read_bytes()
    finished = broken.gates(*options)
    assert finished.returncode == 2 and said in finished.stderr
    assert broken.lock.read_bytes() == before
