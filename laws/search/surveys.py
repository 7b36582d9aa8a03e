"""Measures a backend's scalar functions, for the plots of an HTML report."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from gradlaw.backends.base import BackendFailure
from gradlaw.laws.search.ulps import Survey, survey_of
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.spec.profile import Profile
from gradlaw.workers.tasks import Bench, Task, Workers


def _survey(op: str, dtype: Format, profile: Profile | None, bench: Bench) -> Iterator[Survey]:
    budget = None if profile is None else 0 if profile.exact else profile.budgets[op, dtype]
    budget = None if profile and (op, dtype) in profile.error_limits else budget
    with suppress(BackendFailure):
        yield survey_of(bench.backend, op, dtype)._replace(budget=budget)


def surveys(
    workers: Workers, judged: Collection[tuple[str, Format]], profile: Profile | None = None
) -> list[Survey]:
    """One for each function among `judged`, with the budget that `profile` gives it."""
    chosen = [(op, f) for op in FUNCTIONS for f in FORMATS.values() if (op, f) in judged]
    tasks = [Task(partial(_survey, *each, profile), at) for at, each in enumerate(chosen)]
    found = workers.run(tasks)
    return sorted(found, key=lambda survey: chosen.index((survey.op, survey.dtype)))
