"""`gradlaw.check`: the command, for Python."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import cast

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import DEFAULT_TIMEOUT
from gradlaw.check.job import run_check
from gradlaw.check.outcome import Request
from gradlaw.check.plan import Selection
from gradlaw.check.replays import Subject
from gradlaw.check.report import report_of
from gradlaw.files.acceptances import load_acceptances, read_reasons
from gradlaw.files.profiles import chosen_profile
from gradlaw.laws.search.budgets import BUDGETS
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest, brief, unknown
from gradlaw.spec.parameters import as_format
from gradlaw.spec.profile import Profile
from gradlaw.spec.symptoms import Known
from gradlaw.workers.choice import start_workers


def _names(option: str, given: str | Iterable[str]) -> tuple[str, ...]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    names = tuple([given] if is_one else given)
    if not all(isinstance(name, str) for name in names):
        raise BadRequest(f"{option} must be a name or a list of names, not {brief(given)}")
    return cast("tuple[str, ...]", names)


def request_for(
    ops: str | Iterable[str],
    dtypes: object,
    laws: str | Iterable[str],
    budget: str,
    seed: int,
    profile: Profile | None,
    *,
    fail_fast: bool,
    strict: bool = False,
) -> Request:
    if budget not in BUDGETS:
        raise BadRequest(unknown("budget", budget, BUDGETS))
    if not isinstance(seed, Integral):
        raise BadRequest(f"the seed must be an int, not {brief(seed)}")
    formats = dtypes if isinstance(dtypes, list | tuple | set) else [dtypes]
    selection = Selection(_names("ops", ops), tuple(map(as_format, formats)), _names("laws", laws))
    return Request(selection, BUDGETS[budget], int(seed), profile, fail_fast, strict)


def check(
    backend: str | Backend = "fast",
    *,
    ops: str | Iterable[str] = (),
    dtypes: object = (),
    laws: str | Iterable[str] = (),
    budget: str = "standard",
    seed: int = 0,
    exact: bool = False,
    profile: str | PathLike[str] | None = None,
    fail_fast: bool = False,
    strict: bool = False,
    accepted: Mapping[str, str] | str | PathLike[str] | None = None,
) -> Report:
    """Checks the laws on an Adapter, or on a backend named as on the command line.

    The options are those of `gradlaw check`. It runs one job, and writes no files. `accepted` is
    a file of acceptances, or the table that one holds.
    """
    strictness = chosen_profile(profile, exact=exact)
    request = request_for(
        ops, dtypes, laws, budget, seed, strictness, fail_fast=fail_fast, strict=strict
    )
    reasons = (
        load_acceptances(Path(accepted))
        if isinstance(accepted, str | PathLike)
        else read_reasons(accepted or {})
    )
    request = replace(request, known=Known(reasons))
    with start_workers(backend, DEFAULT_TIMEOUT, 1) as workers:
        outcome = run_check(workers, request, lambda *_: None)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return report_of(outcome, Subject(backend, request, profile))
