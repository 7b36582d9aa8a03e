"""Locks as TOML: sorted, and with one line for each result, so that a diff reads well."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gradlaw.files.fields import member, only_known, require_version, typed, within
from gradlaw.files.text import read_text
from gradlaw.files.toml_text import flattened, parse_toml, table
from gradlaw.gate.corpus import CORPUS_VERSION, DIRECTIONS, Place, has_cases
from gradlaw.gate.records import Record
from gradlaw.laws.checking.planning import Selection
from gradlaw.laws.judge.profile import Profile
from gradlaw.laws.judge.verdicts import Verdict
from gradlaw.runs.profile_files import profile_document, read_profile
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadCase, BadRequest, brief, unknown
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS, format_named
from gradlaw.spec.program import FORMAT_VERSION

_FIELDS = (
    *("gradlaw", "corpus", "accepted", "environment"),
    *("conventions", "ulps", "measured", "results", "words"),
)
_LETTERS = dict(zip(Verdict, "vxaeiu", strict=True))
_VERDICT_OF = {letter: verdict for verdict, letter in _LETTERS.items()}


@dataclass(frozen=True)
class Lock:
    selection: Selection
    few_shapes: bool
    environment: Mapping[str, str]
    profile: Profile
    measured: Mapping[str, Any]
    """`ulps` by function and format, and `summation` by format."""
    records: Mapping[Place, Record]
    accepted: Mapping[str, str]
    """Why each violation is accepted, by a pattern of places."""

    def acceptance(self, place: Place) -> str | None:
        """The pattern that covers a place."""
        return next((pattern for pattern in self.accepted if covers(pattern, place)), None)


def covers(pattern: str, place: Place) -> bool:
    """`abs`, `abs.float32` and `abs.*.forward` all cover abs.float32.forward."""
    parts, names = pattern.split("."), str(place).split(".")
    return len(parts) <= len(names) and all(map(fnmatchcase, names, parts))


def checked_reason(pattern: str, reason: object) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise BadCase(f"the violation in {brief(pattern)} needs a written reason")
    return reason.strip()


def lock_text(lock: Lock) -> str:
    records = sorted((str(place), record) for place, record in lock.records.items())
    profile = profile_document(lock.profile, FORMATS.values())
    corpus = {
        "version": CORPUS_VERSION,
        "shapes": "few" if lock.few_shapes else "all",
        "ops": sorted(set(lock.selection.ops)),
        "dtypes": sorted({dtype.name for dtype in lock.selection.dtypes}),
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
    return "\n".join(sections)


def _summary(record: Record) -> dict[str, object]:
    summary: dict[str, object] = {"verdict": str(record.verdict)}
    if record.digest is None:
        return summary | {"repeats": False}
    return summary | {"digest": record.digest, "differing": record.differing}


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
        only_known(corpus, ("version", "shapes", "ops", "dtypes"))
        if corpus.get("version") != CORPUS_VERSION:
            raise BadCase(f"this release has corpus {CORPUS_VERSION} alone; upgrade gradlaw")
        if (shapes := corpus.get("shapes")) not in ("all", "few"):
            raise BadCase(unknown("choice of shapes", shapes, ("all", "few")))
        ops = tuple(map(_known_op, member(corpus, "ops", list, [])))
        selection = Selection(ops, tuple(map(format_named, member(corpus, "dtypes", list, []))))
    with within("accepted"):
        reasons = flattened(typed(document.get("accepted", {}), dict))
        accepted = {pattern: checked_reason(pattern, why) for pattern, why in reasons.items()}
    measured = member(document, "measured", dict, {})
    with within("measured"):
        member(measured, "summation", dict, {})
        for errors in member(measured, "ulps", dict, {}).values():
            typed(errors, dict)
    return Lock(
        selection,
        shapes == "few",
        {name: str(value) for name, value in member(document, "environment", dict, {}).items()},
        read_profile({x: document.get(x) for x in ("gradlaw", "conventions", "ulps")}),
        measured,
        _read_records(member(document, "results", dict), member(document, "words", dict)),
        accepted,
    )


def _known_op(op: object) -> str:
    if op not in (*FORWARD_OPS, PROGRAM):
        raise BadCase(f"{unknown('op', op, FORWARD_OPS)} (a newer gradlaw may know it)")
    return str(op)


def _read_place(name: str) -> Place:
    parts = name.split(".")
    if len(parts) == 3 and parts[2] in DIRECTIONS:
        place = Place(_known_op(parts[0]), format_named(parts[1]), parts[2])
        if has_cases(place):
            return place
    raise BadCase("this is no OP.FORMAT.DIRECTION of the corpus")


def _read_records(results: dict[str, Any], words: dict[str, Any]) -> dict[Place, Record]:
    if not results:
        raise BadCase("it holds no results")
    records = {}
    for name, fields in results.items():
        with within("words"), within(name):
            verdicts, packed = _read_detail(typed(words.get(name, ":"), str))
        with within("results"), within(name):
            only_known(typed(fields, dict), ("verdict", "digest", "differing", "repeats"))
            if (verdict := member(fields, "verdict", str)) not in list(Verdict):
                raise BadCase(unknown("verdict", verdict, Verdict))
            repeats = member(fields, "repeats", bool, True)
            digest = member(fields, "digest", str) if repeats else None
            if type(differing := fields.get("differing", 0)) is not int:
                raise BadCase(f"differing: {brief(differing)} is not a count")
            records[_read_place(name)] = Record(
                Verdict(verdict), digest, differing, verdicts, packed
            )
    return records


def _read_detail(text: str) -> tuple[tuple[Verdict, ...], bytes]:
    letters, _, packed = text.partition(":")
    try:
        return tuple(_VERDICT_OF[x] for x in letters), base64.b64decode(packed, validate=True)
    except (KeyError, ValueError):
        raise BadCase("this line is damaged") from None
