"""How the zoo is checked, by the tests and by the benchmark alike: under default settings."""

from gradlaw.check.api import request_for
from gradlaw.check.job import run_check
from gradlaw.workers.tasks import Workers
from zoo.engine import Engine, EngineAdapter
from zoo.tuned import Tuned


def _check(engine, ops, dtypes, budget, seed, *, fail_fast):
    request = request_for(ops, dtypes, (), budget, seed, None, fail_fast=fail_fast)
    return run_check(Workers(EngineAdapter(engine())), request, lambda *progress: None)


def twin_of(engine):
    return Tuned if issubclass(engine, Tuned) else Engine


def hunt(fault, seed):
    """The outcome of a check with no option but the fault's op and format."""
    return _check(fault.engine, [fault.op], [fault.dtype], "standard", seed, fail_fast=True)


def clear(engine, ops, budget, seed, dtypes=()):
    """The outcome of checking a correct backend."""
    return _check(engine, ops, dtypes, budget, seed, fail_fast=False)
