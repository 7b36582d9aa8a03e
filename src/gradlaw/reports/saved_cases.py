"""The failing cases that a command leaves in the working folder, each named by its content."""

from collections.abc import Iterable
from pathlib import Path

from gradlaw.files.cases import case_file_name, case_text
from gradlaw.files.text import write_text
from gradlaw.laws.search.results import Failure
from gradlaw.reports.terminal import warn
from gradlaw.spec.errors import BadRequest

FOLDER = Path(".gradlaw")


def file_name(failure: Failure) -> str | None:
    """Only values that gradlaw itself has drawn are measured, so no file replays those."""
    if failure.fault.aspect.is_measured or not failure.case.expect:
        return None
    return case_file_name(failure.case, f"{failure.symptom.op}.{failure.symptom.dtype}")


def files_of(failures: Iterable[Failure]) -> dict[str, str]:
    return {name: case_text(x.case) for x in failures if (name := file_name(x))}


def save(files: Iterable[tuple[str, str]]) -> bool:
    """A folder that cannot be written costs no report."""
    try:
        for name, text in files:
            write_text(FOLDER / name, text)
    except BadRequest as error:
        warn(f"the failing cases were not saved: {error}")
        return False
    return True
