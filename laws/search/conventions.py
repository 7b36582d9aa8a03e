"""Finds an op's conventions: for each, the first value whose model accepts the witnesses."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from gradlaw.laws.judge.replies import judge
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.witnesses import PROBING_ORDER, Witnesses
from gradlaw.spec.conventions import ACCEPTANCES, CONVENTIONS
from gradlaw.spec.families import ARITHMETIC, FORWARD_OPS, FUSED, MOVES, REPEATS, having
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile, Scope
from gradlaw.spec.program import Program
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.verdicts import Aspect, Judgement, Verdict

# Until its own turn, each of these is left open, so that it cannot spoil another's witness.
_LEFT_OPEN = ("zero_sum", "zero_tie", "zero_gradient", "nan_gradient")

TELLING_OPS = ("add", "mul")
_SUMMING_MOVES = (*REPEATS, "where")
_INHERITED = {
    ("subnormals", "flushed"): [
        op for op in FORWARD_OPS if op not in (*ARITHMETIC, "neg", *MOVES) or op in _SUMMING_MOVES
    ],
    ("gradient_accumulator", "narrow"): [
        op
        for op in CONVENTIONS["gradient_accumulator"].ops
        if op in (*having(Elementwise), *FUSED, "matmul", "linear")
    ],
}


def probe_conventions(
    examiner: Examiner,
    op: str,
    dtype: Format,
    hung: Callable[[], None],
    *,
    refusals: bool,
    breadth: int,
) -> Iterator[dict[Scope, str]]:
    """The op's departures in this format, as they are found. With `refusals`, also what it accepts.

    A witness on which the backend crashes or hangs is passed over. `hung` is told of each hang.
    """
    formats = examiner.backend.greeting.dtypes
    witnesses = Witnesses(op, dtype, examiner.backend.greeting, breadth)
    names = [
        name
        for name in PROBING_ORDER
        if op in CONVENTIONS[name].ops and dtype in CONVENTIONS[name].formats
        if refusals or name not in ACCEPTANCES.values()
    ]
    open_values = {Scope(name, op, dtype): "unspecified" for name in _LEFT_OPEN if name in names}
    profile = examiner.profile.changed(open_values)
    for name in names:
        owed_alike = formats if name in ACCEPTANCES.values() else [dtype]
        scopes = [Scope(name, op, each) for each in owed_alike]
        options = [profile.changed(dict.fromkeys(scopes, v)) for v in CONVENTIONS[name].values]
        hearings = [_heard(examiner.under(options[0]), case, hung) for case in witnesses.of(name)]
        profile = _best_fit(options, [hearing for hearing in hearings if hearing.reply])
        yield {scope: profile.departures[scope] for scope in scopes if scope in profile.departures}


def divides_as_it_says(examiner: Examiner, dtype: Format) -> bool:
    witnesses = Witnesses("div", dtype, examiner.backend.greeting, breadth=0).of("division")
    return all(examiner.hear(x).judgement.verdict is not Verdict.VIOLATION for x in witnesses)


def implied(profile: Profile, ops: Collection[str], formats: Sequence[Format]) -> dict[Scope, str]:
    """What holds for `add` and `mul` may hold for whatever is computed with them.

    No set of witnesses reaches every intermediate of a formula or a gradient.
    """
    return {
        Scope(name, op, dtype): value
        for (name, value), heirs in _INHERITED.items()
        for dtype in formats
        if all(profile.value(name, op, dtype) == value for op in TELLING_OPS)
        for op in heirs
        if op in ops
    }


def _heard(examiner: Examiner, case: Program, hung: Callable[[], None]) -> Hearing:
    hearing = examiner.hear(case)
    if hearing.judgement.fault and hearing.judgement.fault.aspect is Aspect.HANG:
        hung()
    return hearing


def _wrong(judgements: Iterable[Judgement]) -> tuple[int, int]:
    """How many cases are violations, and how many of their elements."""
    wrong = [each for each in judgements if each.verdict is Verdict.VIOLATION]
    return len(wrong), sum(each.fault.count for each in wrong if each.fault)


def _best_fit(options: Sequence[Profile], hearings: Sequence[Hearing]) -> Profile:
    """The option that leaves the fewest violations. On a draw, the one nearest to the spec."""
    best, (fewest, least) = options[0], _wrong(hearing.judgement for hearing in hearings)
    for option in options[1:]:
        if not fewest:
            break
        cases, elements = _wrong(
            judge(h.program, h.reply, h.expected, option)
            for h in hearings
            if h.reply and h.expected
        )
        # Another fault may spoil a few elements of a witness, and so the case under every option.
        if cases < fewest or (cases == fewest and 10 * elements < least):
            best, fewest, least = option, cases, elements
    return best
