"""JUnit, Markdown and HTML reports, with hostile text in a backend's name and messages."""

from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import gradlaw as gl
from browser import browser  # noqa: F401
from commands import QUICK, gradlaw
from gradlaw.workers import choice

HOSTILE = (
    '</title></pre><script>document.title="ran"</script><img src=x onerror=alert(1)>'
    " ``` `x` | ]]> {{7*7}} \x1b[31m\x00\u202e\ud800"
)
SHOWN = '<script>document.title="ran"</script><img src=x onerror=alert(1)>'


def refuses(x):
    raise ValueError(HOSTILE)


def backend(**changed):
    ops = {"neg": np.negative, "abs": np.abs, "exp": lambda x: gl.exp(gl.tensor(x)).numpy()}
    return gl.Adapter(HOSTILE, version=HOSTILE, dtypes=["float32"], ops=ops | changed)


def one_ulp_off(x):
    y = gl.exp(gl.tensor(x)).numpy()
    return np.where((x > 1) & (x < 8), np.nextafter(y, np.inf), y)


@pytest.fixture(scope="module", params=["check", "gate"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    reports = ["--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options = [*QUICK, "--law", "op.value", "--op", "neg,abs,exp,add"]
        if request.param == "gate":
            patch.setattr(choice, "load", lambda *_: backend())
            assert gradlaw("lock", "x", "-o", "a.lock", "--jobs", 1).returncode == 0
            options = ["--lock", "a.lock", "--jobs", 1]
        faulty = backend(neg=lambda x: 0 - x, abs=refuses, exp=one_ulp_off)
        patch.setattr(choice, "load", lambda *_: faulty)
        finished = gradlaw(request.param, HOSTILE, *options, *reports)
    assert finished.returncode == 1 and "\x1b" not in finished.stdout
    return folder


def test_junit_counts_and_explains_each_failure(folder):
    (suite,) = ElementTree.parse(folder / "r.xml").getroot()
    failures = {case.get("classname"): x.text for case in suite for x in case.findall("failure")}
    assert "-0.0" in failures["gradlaw.neg"] and SHOWN in failures["gradlaw.abs"]
    assert int(suite.get("failures")) == len(failures)
    assert int(suite.get("tests")) == len(suite.findall("testcase"))
    unsupported = [x for x in suite if x.get("classname") == "gradlaw.add"]
    assert all(case.find("skipped") is not None for case in unsupported)
    assert int(suite.get("skipped")) == len(suite.findall("testcase/skipped"))


def test_markdown_renders_a_table_and_no_markup_of_the_backends(folder):
    rendered = MarkdownIt("commonmark").enable("table").render((folder / "r.md").read_text())
    assert "<table>" in rendered and "&lt;script&gt;" in rendered
    assert "<script" not in rendered and "<img" not in rendered


def test_the_page_opens_into_its_examples_and_runs_nothing(folder, browser):  # noqa: F811
    page, events = browser.new_page(), []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, events.append)
    page.goto((folder / "r.html").as_uri())
    assert SHOWN in page.title() and SHOWN in page.inner_text("h1") and "49" not in page.title()
    assert page.locator("script, img").count() == 0

    example = page.locator("#neg-float32")
    assert not example.is_visible()
    page.locator("[popovertarget=neg-float32]").first.focus()
    page.keyboard.press("Enter")
    assert "(0x80000000)" in example.inner_text()
    page.keyboard.press("Escape")
    assert not example.is_visible()
    page.locator("[popovertarget=abs-float32]").first.click()
    assert SHOWN in page.inner_text("#abs-float32")

    assert page.inner_text("figcaption") == "exp, float32: at most 1 ULP"
    bars = page.locator("rect:not(.zero) title").all_text_contents()
    assert bars == ["1 to 2: 1 ULP", "2 to 4: 1 ULP", "4 to 8: 1 ULP"]
    assert len(events) == 1  # the page itself
