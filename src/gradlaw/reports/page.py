"""A report as one self-contained HTML page. It has no script, and loads nothing."""

from importlib.resources import files

import jinja2

from gradlaw.files.text import printable
from gradlaw.laws.search.ulps import SURVEY_BINADES
from gradlaw.reports import plots
from gradlaw.reports.report import Report


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


def page_text(report: Report) -> str:
    folder = files("gradlaw.reports")
    loader = jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    drawn = [plots.plot_of(survey) for survey in report.surveys]
    return environment.get_template("page.html").render(
        report=report,
        plots=[plot for plot in drawn if plot.worst],
        flawless=[plot.title for plot in drawn if not plot.worst],
        width=plots.WIDTH,
        height=plots.HEIGHT,
        binades=SURVEY_BINADES,
    )
