"""`lock`: probes a backend, and records its answers to the corpus, twice."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

from gradlaw.backends.base import Greeting
from gradlaw.files.corpus import Corpus, Place, digest_of_inputs, programs_of
from gradlaw.files.locks import Lock, Record
from gradlaw.files.text import printable
from gradlaw.gate.answers import Asker, Judge
from gradlaw.gate.environment import environment
from gradlaw.gate.examination import Examination, Terms, examine
from gradlaw.gate.places import lacked_by, own_cases, places
from gradlaw.gate.records import record_of
from gradlaw.laws.judge.blame import VIEWS
from gradlaw.laws.search.probe import Findings, home_of, probe
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import refuse_storage
from gradlaw.spec.profile import SPEC, Profile
from gradlaw.spec.symptoms import Sign, pinned, widest
from gradlaw.spec.verdicts import Verdict, gravest
from gradlaw.workers.tasks import Bench, Progress, Task, Workers

Starter = Callable[[], Workers]
"""Starts the backend afresh."""

_ROOM_FOR_CHANCE = 4


def surroundings(greeting: Greeting) -> dict[str, str]:
    """The backend's own name stands here, and never the command that started it."""
    own = {"backend": greeting.name, "backend_version": greeting.version, "device": greeting.device}
    return dict(sorted((environment() | {k: printable(v) for k, v in own.items() if v}).items()))


def probe_for(workers: Workers, chosen: Collection[Place], progress: Progress) -> Findings:
    """The cases of an op lay their operands out."""
    ops = {place.op for place in chosen}
    formats = list(dict.fromkeys(place.dtype for place in chosen))
    return probe(workers, {*ops, *VIEWS}, formats, progress)


def judged_under(probed: Profile) -> Profile:
    """No budget is below the spec's, for the sake of any libm."""
    ulps = {key: max(n, SPEC.budgets[key]) for key, n in probed.ulps.items()}
    return replace(probed, ulps=ulps)


def profile_of(lock: Lock) -> Profile:
    """As in `check`, probing excuses no gross result. Corpus 1 was judged before that was so."""
    return replace(lock.profile, probed=lock.corpus.version > 1)


def by_op(chosen: Iterable[Place]) -> list[list[Place]]:
    """The places of each op, which make one task."""
    groups: dict[str, list[Place]] = {}
    for place in chosen:
        groups.setdefault(place.op, []).append(place)
    return list(groups.values())


def examinations(
    workers: Workers, records: Mapping[Place, Record], terms: Terms, suspects: Collection[str] = ()
) -> Iterator[Examination]:
    """`suspects` are the ops of which some place did not repeat when it was locked."""
    tasks = [
        Task(
            partial(examine, [(x, records[x]) for x in group], terms, group[0].op in suspects),
            home_of(group[0].op),
        )
        for group in by_op(records)
    ]
    return workers.run(tasks)


def _hang(where: object) -> BadRequest:
    return BadRequest(
        f"no lock was made, because the backend hung three times in {where};"
        " raise --timeout, or name the other ops with --op"
    )


def _record(group: Sequence[Place], terms: Terms, bench: Bench) -> Iterator[tuple[Place, Record]]:
    asker = Asker(bench.backend)
    for place in group:
        own = own_cases(place, terms.corpus)
        programs = programs_of(cases := terms.corpus.cases(place, own))
        answers, judge = asker.answers(programs), Judge(bench.backend, terms.profile, cases)
        if asker.has_given_up:
            raise _hang(place.op)
        verdicts, signs = [], list[Sign]()
        for hearing in starmap(judge.hearing, enumerate(answers)):
            verdicts.append(hearing.judgement.verdict)
            signs += (sign for sign, _ in hearing.signs())
        record = replace(record_of(answers, verdicts), failures=tuple(pinned(signs)))
        if record.verdict.passes and _may_race(place, terms.profile):
            record = replace(record, digest=None)
        yield place, replace(record, inputs=digest_of_inputs(cases, programs), cases=own)


def _may_race(place: Place, profile: Profile) -> bool:
    """Two runs of a race often agree, so they cannot be trusted to show it."""
    return profile.value("duplicate_index", place.op, place.dtype) == "any"


def _unrepeated(first: Record, again: Examination) -> Record:
    """A case keeps the graver of its verdicts. Whether it is exact, or how wrong, is chance."""
    verdicts = [
        gravest([first.verdict_of(case), verdict]) for case, verdict in enumerate(again.verdicts)
    ]
    verdicts = [Verdict.ALLOWED if verdict.passes else verdict for verdict in verdicts]
    each = tuple(verdicts) if len(set(verdicts)) > 1 else ()
    seen = [*first.failures, *again.seen]
    failures = tuple(widest(x._replace(size=x.size * _ROOM_FOR_CHANCE) for x in seen))
    return Record(gravest(verdicts), None, 0, each, b"", first.inputs, first.cases, failures)


def make_lock(start: Starter, corpus: Corpus, progress: Progress) -> Lock:
    refuse_storage(*corpus.dtypes)
    with start() as workers:
        greeting = workers.greeting
        unlisted = [op for op in corpus.ops if op not in greeting.ops]
        unlisted += [
            dtype.name for dtype in corpus.dtypes if dtype not in greeting.dtypes + greeting.kinds
        ]
        if unlisted:
            raise BadRequest(f"the backend does not list {', '.join(unlisted)}")
        # `reference` would take hours over all of corpus 2.
        is_slow = workers.is_ours and greeting.name == "reference" and corpus.version > 1
        corpus = corpus._replace(shapes="few" if greeting.compiles or is_slow else "all")
        chosen = places(greeting, corpus)
        findings = probe_for(workers, chosen, progress)
        if findings.unanswered:
            raise _hang(", ".join(sorted(findings.unanswered)))
        newer = tuple(sorted(lacked_by(corpus)))
        lock = Lock(
            corpus,
            surroundings(greeting),
            judged_under(findings.profile),
            findings.measured,
            {},
            {},
            newer,
        )
        terms = Terms(profile_of(lock), corpus, explains=False)
        tasks = [Task(partial(_record, x, terms), home_of(x[0].op)) for x in by_op(chosen)]
        found: dict[Place, Record] = {}
        for place, record in workers.run(tasks):
            found[place] = record
            progress("locking", len(found), len(chosen))
    records = {place: found[place] for place in chosen}
    if not any(record.verdict.passes or record.verdict.fails for record in records.values()):
        raise BadRequest("there is nothing to lock: the backend offers none of these cases")
    # In a new process, since what is tuned or laid out at start-up can differ from run to run.
    with start() as workers:
        for done, again in enumerate(examinations(workers, dict(records), terms), 1):
            if again.was_given_up:
                raise _hang(again.place.op)
            if again.verdicts:
                records[again.place] = _unrepeated(again.locked, again)
            progress("repeating", done, len(chosen))
    return replace(lock, records=records)
