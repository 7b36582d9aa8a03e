import pytest
from typer.testing import CliRunner

from gradlaw.cli.app import app_with


@pytest.fixture
def explain():
    """The command's text, with each run of blanks as one. A refusal is raised."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(
            app_with(), ["explain", *map(str, arguments)], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return run
