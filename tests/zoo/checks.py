"""How the zoo is checked, by the tests and by the benchmark alike: under default settings."""

from functools import cache
from unittest import mock

from gradlaw.check.api import request_for
from gradlaw.check.excuses import excuses
from gradlaw.check.job import run_check
from gradlaw.files.corpus import Corpus
from gradlaw.gate.job import run_gate
from gradlaw.gate.locker import make_lock
from gradlaw.laws.search import counterexamples
from gradlaw.spec.formats import format_named
from gradlaw.spec.verdicts import Verdict
from gradlaw.workers.tasks import Workers
from zoo.engine import Engine, EngineAdapter
from zoo.extended.library import Extended
from zoo.tuned import Tuned


def _check(engine, ops, dtypes, budget, seed, *, fail_fast, laws=()):
    request = request_for(ops, dtypes, laws, budget, seed, None, fail_fast=fail_fast)
    return run_check(Workers(EngineAdapter(engine())), request, lambda *progress: None)


def twin_of(engine):
    return next(twin for twin in (Extended, Tuned, Engine) if issubclass(engine, twin))


def hunt(fault, budget, seed, laws=()):
    """The outcome of a check with no option but the fault's op and format, and these laws."""
    return _check(fault.engine, [fault.op], [fault.dtype], budget, seed, fail_fast=True, laws=laws)


def grade(outcome):
    """The gravest thing that a report says: `violation`, `warning`, `note` or nothing."""
    if any(result.verdict is Verdict.VIOLATION for result in outcome.results):
        return "violation"
    # What an op accepts beyond the spec is not what a fault's arithmetic did.
    excused = [x for x in excuses(outcome.results) if not x.label.endswith("accepted")]
    return "" if not excused else "warning" if excused[0].is_warning else "note"


def unshrunk():
    """Shrinking a large case takes far longer than finding it."""
    return mock.patch.object(counterexamples, "_SHRINK_SECONDS", 0.1)


def clear(engine, ops, budget, seed, dtypes=()):
    """The outcome of checking a correct backend."""
    return _check(engine, ops, dtypes, budget, seed, fail_fast=False)


@cache
def _locked(twin, only):
    return make_lock(lambda: Workers(EngineAdapter(twin())), only, lambda *_: None)


def passes_gate(engine, op, dtype, level):
    """Against a lock of its twin, in one op and format."""
    only = Corpus((op,), (format_named(dtype),))
    lock = _locked(twin_of(engine), only)
    return run_gate(Workers(EngineAdapter(engine())), lock, level, only, lambda *_: None).passed
