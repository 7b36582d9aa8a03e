"""The page and the summary: their order, their plots, and how they fit on a phone."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import gradlaw as gl
from browser import browser  # noqa: F401
from commands import gradlaw
from gradlaw.diff import pieces
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.lines import row, wrapped
from gradlaw.reports.markdown import markdown_text
from gradlaw.reports.page import MOST_CASE_BYTES, page_text
from gradlaw.reports.paragraphs import paragraphs
from gradlaw.reports.report import Cell, Finding, Grade, Report
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.profile import SPEC
from gradlaw.workers import choice
from gradlaw.workers.tasks import Workers

HOSTILE = '"></a></pre></title><script>alert(1)</script><img src=x> ``` {{7*7}} ' + "w" * 200
SNIPPET = f"def f(x):\n    return -x\n\nassert f(1) == -1, {HOSTILE!r}"
CASE = '{"name": "é\\n</a>"}\n'
MIXED = Report(
    HOSTILE,
    False,
    [
        Finding("known", "the accepted one", [row("reason", HOSTILE)]),
        Finding("error", "the crash", [row("x", HOSTILE)], SNIPPET, {"a.json": CASE, HOSTILE: ""}),
        Finding("violation", HOSTILE, [], "#" * 9000, {"big.json": " " * (MOST_CASE_BYTES + 1)}),
    ],
    [["the note", HOSTILE]],
    ["FAILED", f"Next: gradlaw check {HOSTILE}"],
    [
        Cell(op, dtype, "op.value", "inconclusive", Grade.SKIPPED, HOSTILE)
        for op in FORWARD_OPS
        for dtype in FORMATS.values()
    ],
)


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    return browser.new_page(viewport={"width": 390, "height": 720})


@pytest.fixture
def opened(tab):
    """Whatever page a test opens must fit on a phone, and must hold nobody else's markup."""

    def open_page(report=None):
        if report is not None:
            Path("page.html").write_text(page_text(report), "utf-8")
        tab.goto(Path("page.html").absolute().as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
        scrolls = "all => all.filter(x => x.scrollWidth > x.clientWidth).map(x => x.innerText)"
        assert tab.eval_on_selector_all(".text, .snippet, figure", scrolls) == []
        assert tab.locator("script, img").count() == 0
        return tab

    return open_page


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def counts(page):
    rows = zip(texts(page, ".counts th"), texts(page, ".counts th + td + td"), strict=True)
    return {label: int(count.replace(",", "")) for label, count in rows if count != "0"}


def ticks(page, selector, coordinate):
    labels = page.locator(f"{selector} text").all()
    return {x.text_content(): float(x.get_attribute(coordinate).strip("%")) for x in labels}


def height_at(page, selector, coordinate):
    """As a reader takes it from the ticks of the logarithmic axis."""
    steps = {float(n.replace(",", "")): y for n, y in ticks(page, ".heights", "y").items()}
    y = float(page.get_attribute(selector, coordinate).strip("%"))
    return max(steps) ** ((steps[1] - y) / (steps[1] - steps[max(steps)]))


def worst_lies_between(page, low, high):
    places = ticks(page, ".ticks", "x")
    return places[low] < float(page.get_attribute("circle", "cx").strip("%")) < places[high]


def test_the_verdict_and_the_findings_lead_and_the_known_ones_follow(opened):
    page = opened(MIXED)
    assert texts(page, "h1 .failed") == ["not passed"] and HOSTILE in page.inner_text("header")
    assert texts(page, "section > h2") == ["Findings", "Known", "Verdicts", "Notes"]
    assert texts(page, "#findings h3") == ["error the crash", f"violation {HOSTILE}"]
    assert texts(page, "#known .known") == ["known"] and not texts(page, "#known .failed")
    page.locator("[popovertarget=neg-float32]").first.click()
    assert page.eval_on_selector("#neg-float32", "x => x.scrollWidth == x.clientWidth")


def test_one_click_selects_a_snippet_and_a_case_is_downloaded_whole(opened):
    page = opened(MIXED)
    page.locator(".snippet").first.click()
    assert page.evaluate("getSelection().toString()").rstrip("\n") == SNIPPET
    with page.expect_download() as download:
        page.get_by_role("link", name="a.json").click()
    assert download.value.suggested_filename == "a.json"
    assert Path(download.value.path()).read_bytes() == CASE.encode()
    assert "big.json (1.0 MiB) is left out" in texts(page, ".case")[-1]


def test_a_summary_has_the_same_order_and_no_part_of_a_snippet():
    text = markdown_text(MIXED)
    order = ["not passed", "Next:", "the crash", "violation", "accepted", "| ops", "the note"]
    assert sorted(order, key=text.index) == order
    tokens = MarkdownIt().parse(text)
    assert [x.content for x in tokens if x.info == "python"] == [SNIPPET + "\n"]
    assert "too long" in text and "<script" not in MarkdownIt().render(text)


def test_a_title_and_closing_lines_are_enough(opened):
    report = Report("no run", False, closing=["NOT CARRIED OUT: why"])
    assert (
        " ".join(opened(report).inner_text("body").split())
        == f"not passed no run {report.closing[0]}"
    )
    assert "|" not in markdown_text(report)


def test_only_lines_that_were_wrapped_are_wrapped_anew():
    prose, listed = wrapped("  ", "a word " * 28), wrapped(row("also in", ""), "sum_along, " * 12)
    lines = [*prose, row("expected", "1.0"), *listed, "  def f():", "      return 1"]
    shapes = [(len(x.lines), x.hang) for x in paragraphs(lines)]
    assert shapes == [(2, 2), (1, 12), (2, 12), (1, 2), (1, 6)]


def faulty_exp(x):
    """Three ULPs off at 0.25, 300 at 2, and NaN at -3 and -5."""
    y = gl.exp(gl.tensor(x)).numpy()
    off = y.view("u2") + np.uint16(3) * (x == 0.25) + np.uint16(300) * (x == 2)
    return np.where((x == -3) | (x == -5), np.nan, off.view("f2"))


@pytest.mark.parametrize("command", ["check", "sweep"])
def test_a_plot_of_a_function_is_true_to_its_words(opened, command, monkeypatch):
    backend = gl.Adapter("mine", dtypes=["float16"], ops={"exp": faulty_exp})
    if command == "check":
        page = opened(Report(surveys=surveys(Workers(backend), [("exp", gl.float16)], SPEC)))
    else:
        monkeypatch.setattr(choice, "load", lambda *_: backend)
        options = ["--profile", "spec", "--jobs", 1, "--html", "page.html"]
        assert gradlaw("sweep", "exp", "--dtype", "f16", "--backend", "x", *options).returncode == 1
        page = opened()
    assert "exp, float16: at most 300 ULP" in page.inner_text("figcaption")
    assert texts(page, ".along .axis") == [
        "largest error in ULP (log scale)",
        "x (log scale on each side of 0)",
    ]
    special, worst = texts(page, ".examples .text")
    assert re.search(r"x -[35].0 .* got NaN", special)
    assert worst.endswith("x 2.0 (0x4000) expected 7.39 (0x4764) got 9.125 (0x4890) 300 ULP away")
    assert math.isclose(height_at(page, "circle", "cy"), 300, rel_tol=0.01)
    assert math.isclose(height_at(page, "line.budget", "y1"), 4, rel_tol=0.01)
    assert worst_lies_between(page, "1", "1024" if command == "check" else "NaN")
    assert list(counts(page).items())[1:3] == [("3 to 4 ULP", 1), ("over 256 ULP", 1)]
    assert list(counts(page).values())[3:] == [2] and texts(page, ".within th") == ["3 to 4 ULP"]
    assert page.locator("rect.special").count() == 2
    assert texts(page, "rect.bar")[0].endswith(": 3 ULP")
    assert texts(page, "rect.wrong")[-1].endswith(": 300 ULP")


def test_a_survey_names_a_literal_operand_and_lists_what_is_flawless(opened):
    def power(x, y):
        words = gl.pow(gl.tensor(x), y if np.ndim(y) == 0 else gl.tensor(y)).numpy()
        return -words if np.ndim(y) == 0 and y == -0.5 else words

    backend = gl.Adapter("mine", dtypes=["float16"], ops={"pow": power, "sqrt": np.sqrt})
    judged = [(op, gl.float16) for op in ("pow", "sqrt", "exp")]
    page = opened(Report(surveys=surveys(Workers(backend), judged)))
    assert " -0.5 expected" in texts(page, ".examples .text")[0]
    assert texts(page, "#plots > p")[-1].endswith("measured: sqrt in float16.")
    assert "limit:" not in page.inner_text("figure")


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_plot_of_two_tensors_is_true_to_their_words(opened, order, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 512)
    monkeypatch.setattr(pieces, "RUN", 8)
    a = np.ones((32, 40), np.float32)
    b = a.copy(order)
    b[0, 3], b[25, 5], b[25, 6], b[31, 39] = 1 + 2**-23, 1 + 100 * 2**-23, 1 + 2**-23, np.inf
    np.savez("a.npz", **{HOSTILE: a})
    np.savez("b.npz", **{HOSTILE: b})
    assert gradlaw("diff", "a.npz", "b.npz", "--html", "page.html").returncode == 1
    page = opened()
    assert texts(page, "h1 .badge") == ["different"] and HOSTILE in page.inner_text("figcaption")
    assert texts(page, "rect.bar") == ["[0, 0] to [0, 9]: 1 ULP", "[25, 0] to [25, 9]: 100 ULP"]
    assert texts(page, "rect.special") == ["[31, 30] to [31, 39]: 1 special"]
    assert counts(page) == {
        "the same": 1276,
        "1 ULP": 2,
        "17 to 256 ULP": 1,
        "to or from an infinity": 1,
    }
    special, farthest = texts(page, ".examples .text")
    assert "at [31, 39] A 1.0" in special and "at [25, 5] A 1.0" in farthest
    assert math.isclose(height_at(page, "circle", "cy"), 100, rel_tol=0.01)
    assert worst_lies_between(page, "800", "1,279")


def test_a_sweep_that_goes_on_from_an_old_state_plots_only_what_it_knows(opened):
    stored = Path(__file__).parents[1] / "stored"
    shutil.copy(stored / "stored_backends.py", ".")
    part = ["--from", 1, "--to", 4, "--exact", "--backend", "py:stored_backends:halting"]
    state = ["--state", shutil.copy(stored / "0.2.0/neg.state", "."), "--resume", "--jobs", 1]
    gradlaw("sweep", "neg", "--dtype", "f32", *part, *state, "--html", "page.html")
    page = opened()
    assert texts(page, "rect")[0] == "1.4843787 to 1.5000037 (only 32 of its inputs): 0 ULP"
    assert "not measured" in page.inner_text("figure") and page.locator("circle").count() == 0


@pytest.mark.parametrize(
    "command", [["diff", "a.npy", "b.npy"], ["sweep", "neg", "--dtype", "f64"]]
)
def test_no_old_page_outlives_a_run_that_exits_2(command):
    Path("page.html").write_text(page_text(Report("an earlier run")), "utf-8")
    assert gradlaw(*command, "--html", "page.html").returncode == 2
    assert "NOT CARRIED OUT" in Path("page.html").read_text("utf-8")


def test_a_page_never_replaces_a_tensor_file():
    np.save("a.npy", np.ones(2))
    assert gradlaw("diff", "a.npy", "a.npy", "--html", "a.npy").returncode == 2
    assert np.load("a.npy").tolist() == [1, 1]


def test_the_name_of_a_models_op_stays_in_its_cell_of_a_summary():
    cell = Cell("a` | <img>\n# b", gl.float32, "forward", "exact", Grade.PASSED)
    assert "| `` a` \\| <img> # b `` | exact |\n" in markdown_text(Report(cells=[cell]))
