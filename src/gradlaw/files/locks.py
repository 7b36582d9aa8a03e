"""Locks as TOML: sorted, and with one line for each result, so that a diff reads well."""

import base64
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gradlaw.files.acceptances import checked_reason, read_acceptance, read_symptom
from gradlaw.files.corpus import VERSIONS, Corpus, Place
from gradlaw.files.fields import member, only_known, require_version, typed, within
from gradlaw.files.profiles import profile_document, read_profile
from gradlaw.files.text import read_text
from gradlaw.files.toml_text import flattened, parse_toml, table
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadCase, BadRequest, brief, unknown
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS, format_named
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.symptoms import Acceptance, Known, Symptom
from gradlaw.spec.verdicts import Verdict

_FIELDS = (
    *("gradlaw", "corpus", "accepted", "environment"),
    *("conventions", "ulps", "measured", "results", "words", "cases"),
)
_RESULT_FIELDS = ("verdict", "digest", "differing", "repeats", "inputs", "failures")
_LETTERS = dict(zip(Verdict, "vxaeiu", strict=True))
_LONGEST_CASES = 2**24
_VERDICT_OF = {letter: verdict for verdict, letter in _LETTERS.items()}


@dataclass(frozen=True)
class Record:
    verdict: Verdict
    """The gravest of its cases'."""
    digest: str | None
    """None if the backend did not give the same words twice."""
    differing: int = 0
    """How many words are not the spec's."""
    verdicts: tuple[Verdict, ...] = ()
    """Each case's, unless they are all the same."""
    packed: bytes = b""
    inputs: str = ""
    """A digest of the cases. A lock of 0.2.0 has none."""
    cases: str = ""
    """Those that the corpus lacks: of a newer op or kind, or of extras."""
    failures: tuple[Symptom, ...] = ()
    """What its failing cases are known by. A lock of 0.2.0 does not say."""

    def verdict_of(self, case: int) -> Verdict:
        return self.verdicts[case] if case < len(self.verdicts) else self.verdict


@dataclass(frozen=True)
class Lock:
    corpus: Corpus
    environment: Mapping[str, str]
    profile: Profile
    measured: Mapping[str, Any]
    """`ulps` by function and format, and `summation` by format."""
    records: Mapping[Place, Record]
    accepted: Mapping[str, str]
    """Reasons, as the user wrote them. A pattern gives one for the failures that are locked."""
    newer: tuple[str, ...] = ()
    """The ops and the kinds that gradlaw had, and the corpus has not."""

    @property
    def failing(self) -> list[Place]:
        return [place for place, record in self.records.items() if record.verdict.fails]

    @cached_property
    def acceptances(self) -> dict[str, Acceptance]:
        """Less the patterns that can match nothing, which a lock has always been free to hold."""
        found = {}
        for name in self.accepted:
            with suppress(BadCase):
                found[name] = read_acceptance(name)
        return found

    @property
    def known(self) -> Known:
        """The failures that are accepted outright, at a stated size."""
        stated = ((x, name) for name, x in self.acceptances.items() if isinstance(x, Symptom))
        return Known({x: self.accepted[name] for x, name in stated})

    def acceptance(self, place: Place, failure: Symptom | None) -> str | None:
        """The entry that gives the reason, and of several the most particular."""
        names = (name for name, x in self.acceptances.items() if explains(x, place, failure))
        return max(names, key=lambda name: (name.count(":"), len(name)), default=None)

    @property
    def idle_patterns(self) -> list[str]:
        """Those that match no result, failing or not."""
        return [
            name
            for name in self.accepted
            if not (x := self.acceptances.get(name))
            or not any(explains(x, place, None) for place in self.records)
        ]


def explains(acceptance: Acceptance, place: Place, failure: Symptom | None) -> bool:
    """A pattern may name the result, or the step in it that fails."""
    if failure and acceptance.covers(failure):
        return True
    if isinstance(acceptance, Symptom):
        return failure is None and acceptance[:3] == place
    return acceptance.includes(*place) and (not failure or acceptance.kind in (None, failure.kind))


def lock_text(lock: Lock) -> str:
    records = sorted((str(place), record) for place, record in lock.records.items())
    profile = profile_document(lock.profile, FORMATS.values())
    corpus = {
        "version": lock.corpus.version,
        "shapes": lock.corpus.shapes,
        "ops": sorted(set(lock.corpus.ops)),
        "dtypes": sorted({dtype.name for dtype in lock.corpus.dtypes}),
        "newer": list(lock.newer),
    }
    sections = [
        table(
            "",
            "A gradlaw lock, for `gradlaw gate`. Edit only [accepted]: the rest is rewritten.",
            {"gradlaw": FORMAT_VERSION, "corpus": {k: v for k, v in corpus.items() if v}},
        ),
        table(
            "accepted",
            'Known violations, as "OP.FORMAT.DIRECTION" = "the reason".',
            dict(sorted(lock.accepted.items())),
        ),
        table("environment", "Where it was made. Only results are gated.", lock.environment),
        *(table(f"conventions.{name}", "", x) for name, x in profile["conventions"].items()),
        table("ulps", "How many words a function may lie from the correct one.", profile["ulps"]),
        table("measured.ulps", "The largest errors seen.", lock.measured.get("ulps", {})),
        table("measured.summation", "How 64 terms are summed.", lock.measured.get("summation", {})),
        table(
            "results",
            "`differing` counts the words that are not the spec's. A result that the backend did"
            " not repeat has no digest, and is gated by its verdict alone.",
            {name: _summary(record) for name, record in records},
        ),
        table(
            "words",
            "Each case's verdict and words, packed, so that the gate can show what has changed.",
            {name: _detail(x) for name, x in records if x.verdicts or x.packed},
        ),
    ]
    if own := {name: _packed(x.cases) for name, x in records if x.cases}:
        sections.append(table("cases", "Those of what is newer than the corpus.", own))
    return "\n".join(sections)


def _packed(cases: str) -> str:
    return base64.b64encode(zlib.compress(cases.encode(), 9)).decode()


def _summary(record: Record) -> dict[str, object]:
    summary: dict[str, object] = {"verdict": str(record.verdict)}
    if record.digest is None:
        summary["repeats"] = False
    else:
        summary |= {"digest": record.digest, "differing": record.differing}
    optional = {"inputs": record.inputs, "failures": list(map(str, record.failures))}
    return summary | {name: value for name, value in optional.items() if value}


def _detail(record: Record) -> str:
    letters = "".join(_LETTERS[verdict] for verdict in record.verdicts)
    return f"{letters}:{base64.b64encode(record.packed).decode()}"


def load_lock(path: Path) -> Lock:
    text = read_text(path)
    if "\n<<<<<<< " in f"\n{text}":
        raise BadRequest(f"{path}: it holds a merge conflict; take either side")
    return parse_toml(text, str(path), _read_lock, "not a lock, since it is not TOML")


def _read_lock(document: dict[str, Any]) -> Lock:
    require_version(document)
    if "corpus" not in document:
        raise BadCase("this is not a lock; `gradlaw lock BACKEND -o FILE` writes one")
    only_known(document, _FIELDS)
    corpus = member(document, "corpus", dict)
    with within("corpus"):
        only_known(corpus, ("version", "shapes", "ops", "dtypes", "newer"))
        if (version := member(corpus, "version", int)) not in VERSIONS:
            raise BadCase(f"this release has no corpus {brief(version)}; upgrade gradlaw")
        if (shapes := corpus.get("shapes")) not in ("all", "few"):
            raise BadCase(unknown("choice of shapes", shapes, ("all", "few")))
        ops = tuple(map(_known_op, member(corpus, "ops", list, [])))
        dtypes = tuple(map(format_named, member(corpus, "dtypes", list, [])))
        newer = tuple(typed(op, str) for op in member(corpus, "newer", list, []))
        chosen = Corpus(ops, dtypes, shapes, int(version))
    with within("accepted"):
        reasons = flattened(typed(document.get("accepted", {}), dict))
        accepted = {pattern: checked_reason(pattern, why) for pattern, why in reasons.items()}
        for name in (name for name in accepted if ":" in name):
            with within(name):
                read_acceptance(name)
    measured = member(document, "measured", dict, {})
    with within("measured"):
        member(measured, "summation", dict, {})
        for errors in member(measured, "ulps", dict, {}).values():
            typed(errors, dict)
    return Lock(
        chosen,
        {name: str(value) for name, value in member(document, "environment", dict, {}).items()},
        read_profile({x: document.get(x) for x in ("gradlaw", "conventions", "ulps")}),
        measured,
        _read_records(document, chosen),
        accepted,
        newer,
    )


def _known_op(op: object) -> str:
    if op not in (*FORWARD_OPS, PROGRAM):
        raise BadCase(f"{unknown('op', op, FORWARD_OPS)} (a newer gradlaw may know it)")
    return str(op)


def _read_records(document: dict[str, Any], corpus: Corpus) -> dict[Place, Record]:
    results, words = member(document, "results", dict), member(document, "words", dict)
    if not results:
        raise BadCase("it holds no results")
    records, own = {}, member(document, "cases", dict, {})
    for name, fields in results.items():
        with within("words"), within(name):
            verdicts, packed = _read_detail(typed(words.get(name, ":"), str))
        with within("cases"), within(name):
            cases = _read_cases(typed(own[name], str)) if name in own else ""
        with within("results"), within(name):
            _known_op((place := Place.read(name)).op)
            if not (cases or place in corpus.places):
                raise BadCase("neither the corpus nor [cases] has this OP.FORMAT.DIRECTION")
            only_known(typed(fields, dict), _RESULT_FIELDS)
            if (verdict := member(fields, "verdict", str)) not in list(Verdict):
                raise BadCase(unknown("verdict", verdict, Verdict))
            repeats = member(fields, "repeats", bool, True)
            digest = member(fields, "digest", str) if repeats else None
            differing = member(fields, "differing", int, 0)
            inputs = member(fields, "inputs", str, "")
            names = member(fields, "failures", list, [])
            failures = tuple(read_symptom(typed(x, str)) for x in names)
        records[place] = Record(
            Verdict(verdict), digest, differing, verdicts, packed, inputs, cases, failures
        )
    return records


def _read_cases(text: str) -> str:
    """They are only unpacked here. Expanding them all would take as long as many a gate."""
    try:
        unpacker = zlib.decompressobj()
        cases = unpacker.decompress(base64.b64decode(text, validate=True), _LONGEST_CASES).decode()
        if unpacker.eof:
            return cases
    except (ValueError, zlib.error):
        pass
    raise BadCase("this line is damaged")


def _read_detail(text: str) -> tuple[tuple[Verdict, ...], bytes]:
    letters, _, packed = text.partition(":")
    try:
        return tuple(_VERDICT_OF[x] for x in letters), base64.b64decode(packed, validate=True)
    except (KeyError, ValueError):
        raise BadCase("this line is damaged") from None
