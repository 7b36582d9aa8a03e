"""`gradlaw prove` as a user runs it. `make test` runs the whole of it, so these pick a few."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gradlaw.cli.laws import laws

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
WITHOUT_Z3 = "import sys; sys.modules['z3'] = None; from gradlaw.cli.main import main; main()"


def gradlaw(*arguments, start=("-m", "gradlaw"), **options):
    return subprocess.run(
        [sys.executable, *start, *arguments], capture_output=True, text=True, **options
    )


def test_proofs_are_listed_by_clause_and_the_last_line_counts():
    done = gradlaw("prove", "--proof", "sum.terms,fold.restores_shape,judge.mean", "--jobs", "2")
    lines = done.stdout.splitlines()
    assert done.returncode == 0, done.stdout + done.stderr
    assert lines[:2] == ["sum.order", "  proved      sum.terms"]
    assert lines[lines.index("convention.mean") + 1] == "  enumerated  judge.mean"
    assert lines[-1] == "PASSED: 3 proofs (2 proved, 1 enumerated); 5 of 5 controls rejected"


def test_a_reversed_fold_in_the_real_source_fails(tmp_path):
    package = tmp_path / "gradlaw"
    shutil.copytree(ROOT / "src" / "gradlaw", package, ignore=shutil.ignore_patterns("__pycache__"))
    loops = package / "reference" / "loops.py"
    source = loops.read_text(encoding="utf-8")
    assert source.count("accumulate(terms,") == 1
    edited = source.replace("accumulate(terms,", "accumulate(list(terms)[::-1],")
    loops.write_text(edited, encoding="utf-8")
    done = gradlaw(
        *("prove", "--proof", "*.terms", "--jobs", "1"),
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    assert done.returncode == 1
    assert "  refuted     reduce_to.terms" in done.stdout
    assert "got add.float32(add.float32(0.0, a1), a0)" in " ".join(done.stdout.split())
    assert done.stdout.endswith(
        "FAILED: 8 proofs (0 proved, 0 enumerated, 8 refuted); 0 of 16 controls rejected\n"
    )


def test_a_time_out_is_unknown_and_fails():
    done = gradlaw("prove", "--proof", "float16.add", "--timeout", "0.01")
    assert done.returncode == 1
    assert "  unknown     float16.add" in done.stdout
    assert "(0 proved, 0 enumerated, 1 unknown)" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--proof", "sum.term"], "did you mean 'sum.terms'"),
        (["--clause", "sum.ordre"], "did you mean 'sum.order'"),
        (["--clause", "sum.order", "--proof", "judge"], "no proof is selected"),
    ],
)
def test_a_bad_selection_is_refused(arguments, message):
    done = gradlaw("prove", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_without_z3_it_says_how_to_install_it():
    done = gradlaw("prove", start=("-c", WITHOUT_Z3))
    assert done.returncode == 2
    assert "pip install z3-solver" in done.stderr


def test_laws_shows_each_clause_and_needs_no_z3():
    from gradlaw.laws.catalogue import LAWS
    from gradlaw.spec.clauses import clauses

    listing = gradlaw("laws", start=("-c", WITHOUT_Z3)).stdout
    shown = re.findall(r"^clause (\S+)\n  (?:proved|enumerated|tested) ", listing, re.MULTILINE)
    assert shown == list(clauses())
    assert listing.endswith(f"\n{len(LAWS)} laws\n")


def test_laws_can_be_narrowed_by_law_or_by_clause(capsys):

    laws(law=["grad.twice"])
    by_law = capsys.readouterr().out
    assert by_law.startswith("grad.twice\n") and by_law.endswith("\n1 law\n")
    assert "grad.unused" not in by_law
    laws(clause=["op.fold"])
    by_clause = capsys.readouterr().out
    assert re.findall(r"^clause (\S+)", by_clause, re.MULTILINE) == ["op.fold"]
    assert "  proved      fold.restores_shape" in by_clause and "fold.order\n" in by_clause
