"""A report as one self-contained HTML page. It has no script, and loads nothing."""

from functools import cache

import jinja2

from gradlaw.files.text import printable
from gradlaw.laws.search.ulps import SURVEY_BINADES
from gradlaw.reports import plots
from gradlaw.reports.report import Report


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


@cache
def template(package: str, folder: str = "") -> jinja2.Template:
    """The `page.html` of this folder. Whatever is filled in stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, folder),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def page_text(report: Report) -> str:
    drawn = [plots.plot_of(survey) for survey in report.surveys]
    return template("gradlaw.reports").render(
        report=report,
        plots=[plot for plot in drawn if plot.worst],
        flawless=[plot.title for plot in drawn if not plot.worst],
        width=plots.WIDTH,
        height=plots.HEIGHT,
        binades=SURVEY_BINADES,
    )
