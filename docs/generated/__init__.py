"""The pages and tables that follow from the source. A test fails while one is out of date."""

from generated import commands, ops
from generated.ops import ROOT as ROOT


def files() -> dict[str, str]:
    pages = {"docs/commands.md": commands.page()}
    return pages | ops.files()
