"""The page, in a real browser."""

import numpy as np
import pytest

import gradlaw as gl
from browser import browser  # noqa: F401
from gradlaw.explain.explanation import Explanation
from gradlaw.explain.subjects import Subject, differentiated
from gradlaw.spec.program import Program, Step
from gradlaw.spec.words import Words

pytestmark = pytest.mark.slow

IMAGE = gl.tensor([[[[5, 5, 1, 0], [2, 5, 7, 7]]]], gl.float32)


def pooled(**options):
    return gl.explain(lambda x: gl.max_pool(x, size=2, stride=2), IMAGE, **options)


@pytest.fixture
def visit(browser, tmp_path):  # noqa: F811
    """Opens a page offline. The test fails if it asks for anything, or logs anything."""
    contexts, complaints = [], []

    def open_page(html, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: complaints.append(what))
        page.on(
            "request", lambda asked: asked.url.startswith(path.as_uri()) or complaints.append(asked)
        )
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints


def named(page, role):
    titles = page.eval_on_selector_all(f".cell.{role}", "cells => cells.map(cell => cell.title)")
    return {title.partition(" = ")[0] for title in titles}


def test_the_command_writes_the_absorbed_1(explain, visit, tmp_path):
    explain("sum_to_size(x, shape=[])", "x=[1e8,1,-1e8,1]", "--html", tmp_path / "sum.html")
    page = visit((tmp_path / "sum.html").read_text(encoding="utf-8"))
    text = page.inner_text("#panel")
    assert all(part in text for part in ("0x4cbebc20", "absorbed: x[1]", "y = 1.0 0x3f800000"))
    assert page.locator(".bits code").all_inner_texts() == ["0", "01111111", "0" * 23]
    colours = page.eval_on_selector_all(
        ".bits code", "all => all.map(e => getComputedStyle(e).color)"
    )
    assert len(set(colours)) == 3
    assert (page.locator(".card").count(), page.locator("#graph path").count()) == (4, 2)


def test_picking_shows_what_fed_an_element_and_who_gets_its_gradient(visit):
    page = visit(pooled().html())
    page.click('[title^="y[0,0,0,1]"]')
    assert named(page, "fed") == {f"x[0,0,{row},{column}]" for row in (0, 1) for column in (2, 3)}
    assert named(page, "receives") == {"dy[0,0,0,1]", "dx[0,0,1,2]", "x[0,0,1,2]"}
    page.click('[title^="dx[0,0,1,3]"]')
    assert "dx[0,0,1,3] is 0.0, not -0.0" in page.inner_text(".why")
    assert "maximum" in page.inner_text(".stage")
    assert page.locator("#graph path.read").count() == 1


def test_the_keyboard_steps_picks_and_opens(visit):
    page = visit(pooled().html())
    progress = page.locator("#progress")
    for key, step in [("n", 3), ("ArrowRight", 4), ("n", 4), ("p", 3), ("ArrowLeft", 2)]:
        page.keyboard.press(key)
        assert progress.inner_text() == f"Step {step} of 4"
    page.focus("#theme")
    for key in ("Tab", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert named(page, "picked") == {"x[0,0,1,1]"}
    for key in ("n", "o"):
        page.keyboard.press(key)
    assert page.locator(".card").count() == 15
    assert page.evaluate("document.activeElement.title").startswith("v1[")
    page.keyboard.press("o")
    assert progress.inner_text() == "Step 2 of 4"
    page.click("#next")
    page.click("#back")
    page.click("#open")
    assert progress.inner_text() == "Step 2 of 15"


def test_light_and_dark(visit):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0]) < 128

    for scheme in ("light", "dark"):
        page = visit(pooled().html(), color_scheme=scheme)
        assert is_dark(page) == (scheme == "dark")
        page.click("#theme")
        assert is_dark(page) != (scheme == "dark")


def test_every_step_shows_on_a_phone_with_no_sideways_scroll(visit):
    def function(x, empty):
        return gl.logsumexp(x * x, axis=0) + gl.sum(empty)

    explanation = gl.explain(function, [0.1, -0.0], [], order=2, open=True, backend="fast")
    page = visit(explanation.html(), viewport={"width": 360, "height": 640})
    widest = page.evaluate(
        """() => Math.max(...steps().map((value) => {
            show(value);
            const reading = document.getElementById("reading");
            return Math.max(document.documentElement.scrollWidth, reading.scrollWidth);
        }))"""
    )
    assert widest <= 360
    assert "every word is the same" in page.inner_text("#closing")


def test_a_large_tensor_is_cut_and_the_followed_element_is_there(visit):
    x = np.arange(3000, dtype=np.float32).reshape(100, 30)
    html = gl.explain(lambda x: gl.sum_along(x, axis=1), x, follow="y[77]").html()
    page = visit(html)
    assert named(page, "picked") == {"y[77]"}
    assert named(page, "fed") == {f"x[77,{column}]" for column in range(30)}
    assert "and 2,970 more" in page.inner_text("#graph")
    assert len(html) < 500_000


HOSTILE = '</script><img src=x onerror=alert(1)>"<!--{{7*7}}&amp;'


@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_other_peoples_text_stays_text(visit, in_a_notebook):
    inputs = {HOSTILE: Words.of_numbers(gl.float32, (1,), [0])}
    program = Program(inputs, (Step("y", "neg", (HOSTILE,)),), ("y",))
    explanation = Explanation(differentiated(Subject(HOSTILE, program), [HOSTILE], 1))
    page = visit(explanation._repr_html_() if in_a_notebook else explanation.html())
    view = page.frames[-1]
    assert len(page.frames) == 1 + in_a_notebook
    assert view.text_content("h1") == HOSTILE
    view.click("#next")
    assert HOSTILE in view.text_content("#graph")
    assert view.inner_text("#progress") == "Step 3 of 4"
    assert not any(frame.locator("img").count() for frame in page.frames)


def test_a_backends_words_and_name_show_as_text(visit):
    wrong = gl.Adapter(HOSTILE, dtypes=["float64"], ops={"neg": np.abs})
    page = visit(gl.explain(gl.neg, 2, backend=wrong).html())
    assert f"{HOSTILE} gives 2.0 (0x4000000000000000)" in page.text_content("#panel")
    assert "violation" in page.inner_text("#closing")
    assert named(page, "differs") == {"y"}


def test_masks_and_indices_have_no_bit_fields_and_the_nan_is_taught(explain, visit, tmp_path):
    expression = "take(where(x <= 0, 0, sqrt(x)), i, axis=0)"
    explain(expression, "x=[-1,4]", "i=[1,0]", "--html", tmp_path / "mask.html")
    page = visit((tmp_path / "mask.html").read_text(encoding="utf-8"))
    page.click('.cell[title="t1[0] = True"]')
    assert "-1.0 <= 0.0 is True" in page.inner_text("#panel")
    assert page.locator(".bits").count() == 0
    page.click('.cell[title="y[0] = 2.0"]')
    assert named(page, "fed") == {"i[0]", "t3[1]", "t1[1]", "t2[1]", "x[1]"}
    assert "x[1]" in page.inner_text(".receives-names")
    page.click('.cell[title="dx[0] = NaN"]')
    assert "but not out of its gradient" in page.inner_text("#panel")


def product(**options):
    x, w = [[1.1, 2.3, 3.7], [256, 0.3, -5.1]], [0.7, 1.3, 2.9]
    return gl.explain(lambda x, w: x * w, x, w, dtype=gl.bfloat16, **options).html()


def is_in_view(page, selector, pane):
    outer = page.locator(pane).bounding_box()
    return all(
        outer[start] - 1 <= box[start] and box[start] + box[size] <= outer[start] + outer[size] + 1
        for box in (each.bounding_box() for each in page.locator(selector).all())
        for start, size in (("x", "width"), ("y", "height"))
    )


def test_what_fed_a_gradient_is_in_view_and_no_arrow_hides(visit):
    page = visit(product(), viewport={"width": 1280, "height": 720})
    page.click('[title^="dw[0]"]')
    assert page.locator(".cell.fed").count() == 4 and is_in_view(page, ".cell.fed", "#drawing")
    assert "1.0 * 1.1015625" in page.inner_text(".working")
    hidden = """path => Array.from({length: 99}, (_, at) => {
        const point = path.getPointAtLength(path.getTotalLength() * (at + 2) / 130);
        const {x, y} = point.matrixTransform(path.getScreenCTM());
        return document.elementFromPoint(x, y).closest(".card");
    }).filter(Boolean).length"""
    assert page.eval_on_selector("path.read", hidden) == 0


def test_on_a_phone_the_working_is_in_view_and_a_reload_keeps_it(visit):
    page = visit(product(tangent=1), viewport={"width": 390, "height": 720})
    page.click('[title^="dw[1]"]')
    page.reload()
    assert named(page, "picked") == {"dw[1]"}
    assert is_in_view(page, ".rounding td", "#reading")
    assert "Forward mode from x" in page.inner_text("#graph")


def test_left_out_operations_unfold_and_hide_no_cancellation(visit):
    terms = [1.5] * 20 + [4096, -4096 - 29] + [0.25] * 25
    page = visit(gl.explain(gl.sum, terms, order=0).html())
    assert "4126.0 + -4125.0" in page.inner_text(".working")
    while page.locator(".unfold").count():
        page.locator(".unfold").first.click()
    assert page.locator(".rounding").count() == 46


def test_channels_are_divided_and_near_numbers_told_apart(visit):
    row = [1.0000001, 1.0000002, 3, 4, 5]
    page = visit(gl.explain(gl.neg, [[[row] * 2] * 2], dtype=gl.float32, order=0).html())
    assert page.locator(".divider").count() == 2
    assert page.locator(".cell").all_inner_texts()[:2] == ["1.0000001", "1.0000002"]
