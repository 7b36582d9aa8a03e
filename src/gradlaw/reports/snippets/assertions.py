"""The last lines of a snippet: what must hold of the words, and what is said if it does not."""

import math
from typing import NamedTuple

import numpy as np

from gradlaw.laws.judge.distances import flat_words
from gradlaw.reports.faults import element_name
from gradlaw.reports.snippets.code import NUMPYS_OWN, Calls, as_numbers, block
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.program import Program
from gradlaw.spec.rounding import convert, decimal, float_of, number_of, word_of
from gradlaw.spec.verdicts import Aspect, Fault


class Wanted(NamedTuple):
    condition: str
    """On `word`, which for a kind is the value itself."""
    said: str


def _number(dtype: Format, word: int) -> str:
    """With as many digits as the snippet will print of the word that it gets."""
    if dtype.name in NUMPYS_OWN:
        return decimal(dtype, word)
    return decimal(float32, convert(dtype, float32, word))


def one_word(dtype: Format, word: int) -> Wanted:
    if not dtype.is_float:
        return Wanted(f"word == {decimal(dtype, word)}", decimal(dtype, word))
    return Wanted(f"word == {dtype.hex(word)}", f"{_number(dtype, word)} ({dtype.hex(word)})")


def any_nan(dtype: Format) -> Wanted:
    if dtype.is_for_storage:
        return Wanted(f"word == {dtype.hex(dtype.nan)}", "NaN")
    test = ">" if dtype.has_infinity else "=="
    magnitude = f"int(word) & {dtype.hex(dtype.magnitude_mask)}"
    return Wanted(f"{magnitude} {test} {dtype.hex(dtype.overflow)}", "NaN")


def allowed_by(fault: Fault) -> Wanted:
    """The words that the judge would have taken at the wrong element."""
    assert fault.expected and fault.actual
    dtype = fault.actual.dtype
    want, have = (int(flat_words(x)[fault.position]) for x in (fault.expected, fault.actual))
    if not dtype.is_float:
        return _whole_numbers(dtype, fault.allowed) or one_word(dtype, want)
    numbers = _between(dtype, *fault.allowed) if fault.allowed else None
    if not dtype.is_nan(want) or dtype.is_nan(have):
        return numbers or one_word(dtype, want)
    nan = any_nan(dtype)
    return Wanted(*map(" or ".join, zip(nan, numbers, strict=True))) if numbers else nan


def _whole_numbers(dtype: Format, ends: tuple[float, float] | None) -> Wanted | None:
    if not ends or not ends[0] < ends[1]:
        return None
    low, high = (number_of(dtype, word_of(dtype, end)) for end in ends)
    return Wanted(f"{low} <= word <= {high}", f"{low} to {high}")


def _between(dtype: Format, low: float, high: float) -> Wanted | None:
    """As in an enclosure, -0.0 lies below 0.0."""
    if math.isnan(low) or math.isnan(high):
        return None
    if dtype.is_for_storage:
        return _listed_between(dtype, low, high)
    first, last = _first_from(dtype, low), _first_from(dtype, -high) ^ dtype.sign_bit
    if first == last:
        return one_word(dtype, first)
    spans = [sorted((first, last))]
    if dtype.is_negative(first) != dtype.is_negative(last):
        spans = [[dtype.sign_bit, first], [0, last]]
    tests = (f"{dtype.hex(a)} <= word <= {dtype.hex(b)}" for a, b in spans)
    return Wanted(" or ".join(tests), f"{_number(dtype, first)} to {_number(dtype, last)}")


def _listed_between(dtype: Format, low: float, high: float) -> Wanted | None:
    """For a format that may lack a sign or -0.0, and has few words."""

    def place(number: float) -> tuple[float, float]:
        return number, math.copysign(dtype.is_zero(dtype.sign_bit), number)

    every = {word: place(float_of(dtype, word)) for word in range(min(2 * dtype.sign_bit, 256))}
    inside = (word for word, at in every.items() if place(low) <= at <= place(high))
    words = sorted(inside, key=every.__getitem__)
    if len(words) < 2:
        return one_word(dtype, words[0]) if words else None
    said = f"{_number(dtype, words[0])} to {_number(dtype, words[-1])}"
    return Wanted(f"word in ({', '.join(map(dtype.hex, words))})", said)


def _first_from(dtype: Format, end: float) -> int:
    """The word of the least number that is not below `end`."""
    top = math.inf if dtype.has_infinity else float_of(dtype, dtype.largest)
    word = word_of(dtype, end := min(max(end, -top), top))
    if float_of(dtype, word) >= end:
        return word
    return word - 1 if dtype.is_negative(word) else word + 1


def of_element(
    calls: Calls, program: Program, name: str, position: int, wanted: Wanted
) -> list[str]:
    dtype, shape = program.signatures[name]
    index = ", ".join(map(str, np.unravel_index(position, shape))) if shape else "()"
    got = f"{{{as_numbers('word', dtype)}!s}} ({{word:#0{2 + dtype.bits // 4}x}})"
    words = calls.words(name, dtype)
    if not dtype.is_float:
        words, got = as_numbers(words, dtype), "{word}"
    said = f"{element_name(name, position, shape)} is {got}, not {wanted.said}"
    return [
        *(calls.forced() if name in program.inputs else calls.steps),
        f"word = {words}[{index}]",
        f'assert {wanted.condition}, f"{said}"',
    ]


def of_signature(calls: Calls, program: Program, name: str) -> list[str]:
    (dtype, shape), tensor = program.signatures[name], calls.tensor(name)
    return [
        *calls.steps,
        f"found = {tensor}.dtype, tuple({tensor}.shape)",
        f"assert found == ({calls.format(dtype)}, {shape}),"
        f' f"{name} is {{found}}, not {dtype} of shape {shape}"',
    ]


def of_reply(calls: Calls, program: Program, aspect: Aspect, timeout: float) -> list[str]:
    """That a result comes, or a refusal where one is owed."""
    lines, refusal = calls.forced(), program.refusal()
    if refusal:
        caught = block(f"except {calls.refusal}:", ["refused = True"])
        lines = ["refused = False", *block("try:", lines)[:-1], *caught]
    lines = calls.watched(lines, timeout) if aspect is Aspect.HANG else lines
    if refusal:
        said = f"it gave a result, not an error such as {type(refusal).__name__}"
        return [*lines, f'assert refused, "{said}"']
    return ["# The case is valid, so this must give a result.", *lines]
