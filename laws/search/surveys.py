"""Measures a backend's scalar functions, for the plots of an HTML report."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from gradlaw.backends.base import BackendFailure
from gradlaw.laws.search.ulps import Survey, survey_of
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.workers.tasks import Bench, Task, Workers


def _survey(op: str, dtype: Format, bench: Bench) -> Iterator[Survey]:
    with suppress(BackendFailure):
        if survey := survey_of(bench.backend, op, dtype):
            yield survey


def surveys(workers: Workers, judged: Collection[tuple[str, Format]]) -> list[Survey]:
    """One for each function among `judged`, the ops and formats that gave results."""
    chosen = [(op, f) for op in FUNCTIONS for f in FORMATS.values() if (op, f) in judged]
    found = workers.run([Task(partial(_survey, *each), at) for at, each in enumerate(chosen)])
    return sorted(found, key=lambda survey: chosen.index((survey.op, survey.dtype)))
