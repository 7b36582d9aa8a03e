"""Each lesson runs, opens as a notebook, and has an exercise that the laws mark."""

import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import pytest

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "lessons"
LESSONS = sorted(path.name for path in FOLDER.glob("*.py"))

# What the laws say of the attempt that each lesson starts from.
FIRST_FINDINGS = {
    "01_gradients.py": "op.tangent  silu",
    "02_forward_mode.py": "op.tangent  div",
    "03_reverse_mode.py": "gather.adjoint",
    "04_tape.py": "op.second_derivative",
    "05_custom_rules.py": "softmax, float64, backward",
    "06_words.py": "op.value  cast",
    "07_order.py": "op.value  sum, float16",
    "08_zeros_and_literals.py": "expected  -0.0",
    "09_ties.py": "max_pool, float32, backward",
    "10_autodiff.py": "backward",
}

# Second attempts: the answer, with one usual mistake put in.
MISTAKES = [
    ("01_gradients.py", "s + x * s", "s + s"),
    ("02_forward_mode.py", "div(sub(ta,", "div(add(ta,"),
    ("03_reverse_mode.py", "x[index] += row", "x[index] = row"),
    ("04_tape.py", "(y * y)", "(y * Value(y.array))"),
    ("05_custom_rules.py", "return y * (", "return gl.detach(y) * ("),
    ("06_words.py", "dropped == 0x8000 and kept & 1", "dropped == 0x8000"),
    ("07_order.py", "in terms", "in sorted(terms)"),
    (
        "08_zeros_and_literals.py",
        "if x.shape == shape:\n        return x",
        "if x.size == np.prod(shape):\n        return x.reshape(shape)",
    ),
    (
        "08_zeros_and_literals.py",
        "return a / b",
        "return a * (1 / b) if isinstance(a, float) else a / b",
    ),
    ("09_ties.py", "lanes.argmax()", "-1 - lanes[::-1].argmax()"),
    (
        "10_autodiff.py",
        "add(gradients[source], share) if source in gradients else share",
        "add(gradients.get(source, 0.0), share)",
    ),
]


def answer(lesson):
    return (FOLDER / "answers" / lesson).read_text()


def notebook(lesson, attempt=None):
    cells = jupytext.read(FOLDER / lesson)
    (exercise,) = (cell for cell in cells.cells if "exercise" in cell.metadata.get("tags", ()))
    exercise.source = attempt or exercise.source
    return cells


def marked(lesson, attempt=None):
    names = {"__name__": "__main__"}
    exec(jupytext.writes(notebook(lesson, attempt), "py:percent"), names)
    return names["report"]


def test_there_are_ten_lessons():
    assert list(FIRST_FINDINGS) == LESSONS == sorted({lesson for lesson, _, _ in MISTAKES})


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_attempt_that_is_given_fails(lesson):
    report = marked(lesson)
    assert not report.passed
    assert FIRST_FINDINGS[lesson] in str(report).partition("\nviolation  ")[2]


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_answer_passes(lesson):
    report = marked(lesson, answer(lesson))
    assert report.passed, str(report)


@pytest.mark.parametrize(("lesson", "right", "wrong"), MISTAKES, ids=[x[0] for x in MISTAKES])
def test_a_usual_mistake_fails(lesson, right, wrong):
    assert right in answer(lesson)
    report = marked(lesson, answer(lesson).replace(right, wrong))
    assert "\nviolation  " in str(report)
    assert "It refused a valid case" not in str(report)


@pytest.mark.parametrize("lesson", LESSONS)
def test_it_opens_as_a_notebook(lesson):
    cells = notebook(lesson)
    nbformat.validate(cells)
    assert cells.cells[0].cell_type == "markdown"
    assert cells.cells[0].source.startswith(f"# {int(lesson[:2])}. ")


def test_a_kernel_shows_the_page_and_the_mark(tmp_path, monkeypatch):
    from nbclient import NotebookClient

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    lesson = "08_zeros_and_literals.py"
    ran = NotebookClient(notebook(lesson, answer(lesson))).execute()
    outputs = [output for cell in ran.cells for output in cell.get("outputs", ())]
    shown, _ = (output["data"] for output in outputs if "data" in output)
    assert shown["text/html"].startswith("<iframe")
    assert "db is 0.0, not -0.0" in shown["text/plain"]
    assert "PASSED" in outputs[-1]["text"]


@pytest.mark.parametrize(("is_answered", "status"), [(True, 0), (False, 1)])
def test_a_teacher_marks_a_students_engine(tmp_path, is_answered, status):
    lesson = "10_autodiff.py"
    handed_in = notebook(lesson, answer(lesson) if is_answered else None)
    jupytext.write(handed_in, tmp_path / "ada.py", fmt="py:percent")
    command = "check py:ada.py:mine --profile spec --budget quick --jobs 1 --law grad"
    run = subprocess.run(
        [sys.executable, "-m", "gradlaw", *command.split()], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == status, run.stdout + run.stderr


def test_an_engine_with_no_gradient_does_not_pass():
    source = (FOLDER / "10_autodiff.py").read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    exec(source.replace("sum_to_size, grad)}", "sum_to_size)}"), names)
    assert "asked for, and not judged: grad" in str(names["report"])
