"""A known failure is green, and anything new is red: in check, in the gate and in pytest."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, example, given, seed, settings
from hypothesis import strategies as st

import gradlaw as gl
from check.known_faults import EFFECTS, PLACES, Fault, Faulty
from commands import gradlaw
from gradlaw.files.acceptances import load_acceptances
from gradlaw.laws.generators.layouts import LAYOUT_OPS
from gradlaw.laws.judge.blame import VIEWS
from gradlaw.spec.cases import Refused
from gradlaw.testing import laws_for
from gradlaw.workers import choice

pytestmark = pytest.mark.slow

FILE = ("--accepted", "accepted.toml")
SIZES = {"is 61 ULP off": 1, "is 122 ULP off": 2, "is doubled": 3}
ENDINGS = ("crashes", "raises")


@pytest.fixture
def with_faults(monkeypatch):
    def run(faults, command, *options):
        monkeypatch.setattr(choice, "load", lambda *_: Faulty(*faults))
        quick = ["--budget", "quick"] * (command == "check")
        return gradlaw(command, "faulty", "--jobs", 1, *quick, *options)

    return run


def outcomes(faults, accepted, **options):
    """Of the plugin's tests, which are run here without a pytest of their own."""
    test = laws_for(Faulty(*faults), budget="quick", accepted=accepted, **options)
    flags = SimpleNamespace(gradlaw_budget=None, gradlaw_seed=None)
    run, jobs = test.gradlaw_suite._start(SimpleNamespace(option=flags, rootpath=Path.cwd()))
    found = {}
    for job in jobs:
        try:
            run.check(job, jobs)
        except pytest.xfail.Exception as known:
            found.setdefault("known", str(known))
        except pytest.fail.Exception as failure:
            found.setdefault("failed", str(failure))
        except gl.testing.own_laws.Unjudged:
            pass
    return found


def is_new(pair):
    """Another op, another kind, a larger size, or other operands. And it is not out of reach."""
    known, new = pair
    if known.op != new.op:
        return True
    apart = {known.place, new.place} <= {"on one element", "on large tensors", "on small tensors"}
    is_hidden = known.place == new.place or not (apart or new.place == "everywhere")
    if known.effect in ENDINGS and is_hidden:
        return False
    is_elsewhere = new.place == "everywhere" and known.place not in (
        "everywhere",
        "on small tensors",
    )
    is_elsewhere |= {known.place, new.place} == {"from 20 to 80", "from -80 to -20"}
    if known.effect in SIZES and new.effect in SIZES:
        return is_elsewhere or SIZES[new.effect] > SIZES[known.effect]
    return is_elsewhere or known.effect != new.effect


effects = st.sampled_from([effect for effect in EFFECTS if effect != "hangs"])
faults = st.builds(Fault, st.sampled_from(["exp", "neg"]), effects, st.sampled_from(list(PLACES)))


@seed(0)
@settings(
    max_examples=8,
    deadline=None,
    database=None,
    phases=(Phase.explicit, Phase.generate),
    suppress_health_check=list(HealthCheck),
)
@example(
    (Fault("exp", "is 61 ULP off", "everywhere"), Fault("exp", "is 122 ULP off", "everywhere"))
)
@example(
    (Fault("neg", "crashes", "on one element"), Fault("neg", "is doubled", "on large tensors"))
)
@example(
    (Fault("exp", "is doubled", "from 20 to 80"), Fault("exp", "is 61 ULP off", "from -80 to -20"))
)
@given(st.tuples(faults, faults).filter(is_new))
def test_a_known_fault_passes_alone_and_hides_no_new_one(with_faults, pair):
    known, new = pair
    both = [new, known] if new.place == "everywhere" != known.place else pair
    for path in ("accepted.toml", "a.lock"):
        Path(path).unlink(missing_ok=True)
    accept = ("--accept", f"{known.op}=it {known.effect}")
    assert with_faults([known], "check", *FILE, *accept).returncode == 0
    assert with_faults([known], "lock", "-o", "a.lock", *accept).returncode == 0
    gates = [("gate", "--lock", "a.lock", "--level", level) for level in ("words", "verdicts")]
    for command in (("check", *FILE), *gates):
        alone = with_faults([known], *command)
        assert alone.returncode == 0 and f"it {known.effect}" in alone.stdout, command
        assert with_faults(both, *command).returncode == 1, command
    assert outcomes([known], "accepted.toml") == {"known": f"it {known.effect}"}
    assert "failed" in outcomes(both, "accepted.toml")


OFF, DOUBLED = Fault("exp", "is 61 ULP off", "everywhere"), Fault("exp", "is doubled", "everywhere")
CRASH = Fault("neg", "crashes", "on one element")


def test_a_pattern_left_in_a_script_takes_in_nothing_more(with_faults):
    options = ("--op", "exp", *FILE, "--accept", "EXP.f32=known")
    assert with_faults([OFF], "check", *options).returncode == 0
    written = Path("accepted.toml").read_text()
    assert '"exp.float32.forward:value:61ulp" = "known"' in written
    worse = with_faults([DOUBLED], "check", *options)
    assert worse.returncode == 1 and "adds nothing" in worse.stderr
    assert Path("accepted.toml").read_text() == written


def test_what_was_accepted_in_a_check_of_one_op_holds_among_the_others(with_faults):
    faults = [DOUBLED, Fault("exp", "crashes", "from 20 to 80")]
    assert with_faults(faults, "check", "--op", "exp", *FILE, "--accept", "exp=why").returncode == 0
    assert with_faults(faults, "check", *FILE).returncode == 0


def test_the_suggested_command_accepts_the_first_finding_and_no_other(with_faults):
    faults = [CRASH, Fault("neg", "is doubled", "on large tensors")]
    options = ["--op", "neg"]
    for left in (["a crash or a hang", "a wrong value"], ["a wrong value"]):
        finished = with_faults(faults, "check", *options, "--json", "r.json")
        assert [x["harm"] for x in json.loads(Path("r.json").read_text())["findings"]] == left
        command = finished.stdout.splitlines()[-2].partition(": gradlaw check faulty")[2]
        options = shlex.split(command)
    assert with_faults(faults, "check", *options).returncode == 0


def test_a_failure_can_be_accepted_by_name_and_a_mended_one_is_listed(with_faults):
    name = "exp.float32.forward:value:61ulp"
    assert gl.check(Faulty(OFF), ops="exp", budget="quick", accepted={name: "why"}).passed
    assert not gl.check(
        Faulty(OFF), ops="exp", budget="quick", accepted={name.replace("61", "60"): "why"}
    )
    mended = with_faults([], "check", "--op", "exp", "--accept", f"{name}=why")
    assert mended.returncode == 0 and f"may go:\n  {name}" in mended.stdout


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--accept", "exp=why"], "add --accepted FILE"),
        ([*FILE, "--accept", "epx=why"], "did you mean 'exp'"),
        ([*FILE, "--accept", "exp.f16=why"], "matches no op and format"),
        ([*FILE, "--accept", "exp:valeu=why"], "did you mean 'value'"),
        ([*FILE, "--accept", "exp:value:61ulp=why"], "needs one op, format and direction"),
        ([*FILE, "--accept", "exp.f32.forward:value:61=why"], "no size of this kind"),
        ([*FILE, "--accept", "exp"], "needs a written reason"),
        (FILE, "accepted.toml"),
    ],
)
def test_a_bad_acceptance_is_refused_before_the_work(with_faults, options, said):
    finished = with_faults([OFF], "check", *options)
    assert finished.returncode == 2 and said in finished.stderr and "found" not in finished.stderr
    assert not Path("accepted.toml").exists()


def test_adding_to_the_file_keeps_what_it_holds_however_it_was_saved(with_faults):
    text = '# ours\ngradlaw = 1\n[accepted]\n"NEG.F32.Forward:Crash:Single" = "old" # why\n'
    Path("accepted.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert with_faults([OFF, CRASH], "check", *FILE, "--accept", "exp=new").returncode == 0
    assert Path("accepted.toml").read_text().startswith(text)
    assert set(load_acceptances(Path("accepted.toml")).values()) == {"old", "new"}


def test_no_acceptance_covers_the_cases_after_three_hangs(with_faults):
    hangs = [Fault("neg", "hangs", "on one element")]
    name = "neg.float32.forward:hang"
    finished = with_faults(hangs, "check", "--accept", f"{name}=why")
    assert finished.returncode != 0 and "hung three times" in finished.stdout
    assert "hung three times" in outcomes(hangs, {name: "why"})["failed"]
    assert "hung three times" in with_faults(hangs, "lock", "-o", "a.lock").stderr


def test_a_backward_pass_that_is_known_to_raise_hides_no_fault_of_the_op():
    def backend(wrong_from):
        def neg(x):
            return -x * np.float32(1 + (x.size > wrong_from))

        def vjp(function, x):
            raise RuntimeError("no backward kernel")

        return gl.Adapter("b", dtypes=["float32"], ops={"neg": neg}, vjp=vjp)

    known = {f"neg.float32.{direction}:refusal": "why" for direction in ("backward", "second")}
    options = {"ops": "neg", "laws": "op.sizes", "budget": "quick", "accepted": known}
    assert gl.check(backend(wrong_from=np.inf), **options).passed
    assert "a wrong value" in str(gl.check(backend(wrong_from=1000), **options))


def test_a_failure_of_several_steps_together_can_be_accepted(monkeypatch):
    class Fuses(gl.Adapter):
        def answer(self, program):
            return Refused("E", "no fusion") if len(program.ops) > 1 else super().answer(program)

    def softmax(x, axis):
        return gl.softmax(gl.tensor(x), axis=axis).numpy()

    backend = Fuses("b", dtypes=["float32"], ops={"mul": np.multiply, "softmax": softmax})
    monkeypatch.setattr(choice, "load", lambda *_: backend)
    options = ["check", "b", "--jobs", 1, "--budget", "quick", "--law", "logits.scaled"]
    assert "--accept program=REASON" in gradlaw(*options).stdout
    assert gradlaw(*options, *FILE, "--accept", "program=why").returncode == 0


def test_a_known_crash_that_becomes_a_hang_fails_the_gate(with_faults):
    crashes, hangs = (Fault("neg", effect, "on one element") for effect in ("crashes", "hangs"))
    with_faults([crashes], "lock", "-o", "a.lock", "--op", "neg", "--corpus", 1)
    finished = with_faults([hangs], "gate", "--lock", "a.lock")
    assert finished.returncode == 1 and "forward:hang:single" in finished.stdout


def test_the_ops_that_lay_an_operand_out_are_not_blamed_with_it():
    assert set(VIEWS) == set(LAYOUT_OPS)


def test_a_test_id_covers_one_kind_of_failure_that_has_no_size():
    raises, by_id = Fault("neg", "raises", "on one element"), {"op.value-neg-*": "why"}
    options = {"laws": "op.value", "ops": "neg"}
    assert outcomes([raises], by_id, **options) == {"known": "why"}
    for effect in ("is doubled", "gives NaN"):
        said = outcomes([raises, Fault("neg", effect, "on small tensors")], by_id, **options)
        assert '"neg.float32.forward:refusal:single" = "why"' in said["failed"]


def test_the_lines_that_a_failing_test_gives_accept_it():
    said = outcomes([OFF], {}, laws="op.value", ops="exp")["failed"]
    Path("pyproject.toml").write_text("[tool.gradlaw.accepted]" + said.partition("accepted]:")[2])
    assert outcomes([OFF], None, laws="op.value", ops="exp") == {"known": "REASON"}
