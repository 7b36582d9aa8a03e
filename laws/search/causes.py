"""Causes: known models of a fault. One is named only if it gives what the backend gave."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import as_float64, finish, to_array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.replies import judge
from gradlaw.laws.search.examiner import Hearing
from gradlaw.laws.search.shrinker import size_of
from gradlaw.reference.arithmetic import WordArithmetic
from gradlaw.reference.loops import Loops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.conventions import CONVENTIONS, PROGRAM
from gradlaw.spec.families import MAXIMA, REARRANGING
from gradlaw.spec.formats import Format, bfloat16, float16, float32
from gradlaw.spec.profile import Profile, Scope
from gradlaw.spec.program import Program
from gradlaw.spec.rounding import convert
from gradlaw.spec.words import Words

_MOST_ELEMENTS = 20_000
_FEWEST_SCALED = 3
# These allow so much that a match with them says nothing.
_UNTELLING = (
    "accumulator",
    "gradient_accumulator",
    "affine_accumulator",
    "convolution",
    "mean",
    "matrix_unit",
)

Model = Callable[[Program], Outputs]


class _NarrowSums(Loops[int]):
    def __init__(self, accumulator: Format) -> None:
        super().__init__("narrow sums", WordArithmetic())
        self.accumulator = accumulator

    def total(self, dtype: Format, terms: Iterable[int]) -> int:
        running = 0
        for term in terms:
            narrowed = convert(dtype.accumulator, self.accumulator, term)
            running = self.arithmetic.apply("add", self.accumulator, running, narrowed)
        return convert(self.accumulator, dtype, running)


class _ShortSums(Loops[int]):
    def __init__(self, kept: slice) -> None:
        super().__init__("short sums", WordArithmetic())
        self.kept = kept

    def total(self, dtype: Format, terms: Iterable[int]) -> int:
        return super().total(dtype, list(terms)[self.kept])


def _shortened(words: Words, bits: int) -> Words:
    if not words.dtype.is_float:
        return words
    fraction, exponent = np.frexp(as_float64(to_array(words)))
    return to_words(
        finish(np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits), words.dtype)
    )


def _on_short_operands(bits: int, program: Program) -> Outputs:
    inputs = {name: _shortened(words, bits) for name, words in program.inputs.items()}
    return answer(replace(program, inputs=inputs), FAST)


def _models(dtype: Format) -> Iterator[tuple[str, Model]]:
    for narrow in (float32, float16, bfloat16):
        if narrow.precision < dtype.accumulator.precision and narrow.bits <= dtype.bits:
            yield f"a {narrow} accumulator", partial(answer, kernels=_NarrowSums(narrow))
    for name, bits in (("float32", 24), ("TF32 or float16", 11), ("bfloat16", 8)):
        if bits < dtype.precision:
            yield f"operands rounded to {name}", partial(_on_short_operands, bits)
    for which, kept in (("last", slice(-1)), ("first", slice(1, None))):
        yield f"a sum that drops its {which} term", partial(answer, kernels=_ShortSums(kept))


def _matches(model: Model, hearing: Hearing) -> bool:
    fault = hearing.judgement.fault
    if not (fault and fault.actual) or size_of(hearing.program)[1] > _MOST_ELEMENTS:
        return False
    return is_same(model(hearing.program).values[fault.name], fault.actual)


def _other_conventions(program: Program, profile: Profile) -> Iterator[tuple[str, Profile]]:
    formats = {signature.dtype for signature in program.signatures.values()}
    for name, convention in CONVENTIONS.items():
        ops = [op for op in convention.ops if op in program.ops or op == PROGRAM]
        scopes = [Scope(name, op, f) for op in ops for f in convention.formats if f in formats]
        for value in convention.values if scopes and name not in _UNTELLING else ():
            other = profile.changed(dict.fromkeys(scopes, value))
            if other != profile:
                yield f'{name} = "{value}"', other


def _passes(hearing: Hearing, profile: Profile) -> bool:
    assert hearing.reply is not None and hearing.expected is not None
    return judge(hearing.program, hearing.reply, hearing.expected, profile).verdict.passes


@np.errstate(all="ignore")
def tested_cause(hearings: Sequence[Hearing], profile: Profile) -> str:
    """`hearings` show one fault, the shrunk one first. A tiny case matches too much on its own."""
    shrunk = hearings[0]
    fault = shrunk.judgement.fault
    if not (fault and fault.actual and fault.expected and isinstance(shrunk.expected, Outputs)):
        return ""
    others = (h for h in hearings[1:] if h.judgement.fault and h.judgement.fault.actual)
    hearings = [shrunk, *(h for h in others if size_of(h.program)[1] <= _MOST_ELEMENTS)]
    loosened = replace(profile, exact=False)
    if profile.exact and _passes(shrunk, loosened):
        return "is within the freedoms of --profile spec"
    for label, other in _other_conventions(shrunk.program, loosened):
        if all(_passes(hearing, other) for hearing in hearings):
            if other.departures.keys() < profile.departures.keys():
                return f"matches the spec's {label}, though the profile says otherwise"
            return f"matches the convention {label}, which the profile does not declare"
    if not fault.actual.dtype.is_float:
        return ""
    for label, model in (
        _models(fault.actual.dtype)
        if shrunk.program.ops.isdisjoint((*MAXIMA, *REARRANGING))
        else ()
    ):
        if all(_matches(model, hearing) for hearing in hearings):
            return f"matches {label}"
    return _constant_factor(hearings)


def _constant_factor(hearings: Sequence[Hearing]) -> str:
    """The shortest number that turns every expected word into the backend's."""
    faults = (hearing.judgement.fault for hearing in hearings)
    pairs = [(x.expected, x.actual) for x in faults if x and x.expected and x.actual]
    pairs = [(want, have) for want, have in pairs if have.dtype.is_float]
    owed, given = (
        np.concatenate([as_float64(to_array(x)).ravel() for x in side])
        for side in zip(*pairs, strict=True)
    )
    telling = np.isfinite(given / owed) & np.isfinite(owed)
    if len(np.unique(np.abs(owed[telling]))) < _FEWEST_SCALED:
        return ""
    ratio = float(np.median((given / owed)[telling]))
    for factor in dict.fromkeys(float(f"{ratio:.{digits}g}") for digits in range(1, 8)):
        rounded = float(as_float64(finish(np.array(factor), pairs[0][0].dtype)))
        for by in (factor, rounded) if factor not in (0, 1) else ():
            if all(is_same(_scaled(want, by), have) for want, have in pairs):
                return f"matches the right result times {factor:.7g}"
    return ""


def _scaled(words: Words, factor: float) -> Words:
    return to_words(finish(as_float64(to_array(words)) * factor, words.dtype))
