"""How the zoo is checked, by the tests and by the benchmark alike."""

from functools import cache

from gradlaw.check.api import request_for
from gradlaw.check.job import run_check
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.search.probe import probe
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.profile import SPEC
from gradlaw.workers.tasks import Workers
from zoo.engine import Engine, EngineAdapter

# These check the same cases whichever ops are selected, so a catch here is a catch in a full run.
_LAWS_OF_ONE_OP = [name for name in LAWS if not name.startswith("program.")]


def _quietly(*progress):
    pass


@cache
def twins_profile():
    workers = Workers(EngineAdapter(Engine()))
    return probe(workers, FORWARD_OPS, workers.greeting.dtypes, _quietly).profile


def hunt(fault, budget, seed):
    """The outcome of checking a fault's op under the probed profile of its correct twin."""
    request = request_for(
        [fault.op], [fault.dtype], _LAWS_OF_ONE_OP, budget, seed, twins_profile(), fail_fast=True
    )
    return run_check(Workers(EngineAdapter(fault.engine())), request, _quietly)


def clear(engine, ops, budget, seed, dtypes=()):
    """The outcome of checking a correct backend under `--profile spec`."""
    request = request_for(ops, dtypes, (), budget, seed, SPEC, fail_fast=False)
    return run_check(Workers(EngineAdapter(engine())), request, _quietly)
