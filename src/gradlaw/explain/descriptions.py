"""Tensors and rules in a few words, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator
from typing import cast

from gradlaw.explain.formulas import definition, inlined, literal_of
from gradlaw.explain.scalars import in_decimal
from gradlaw.explain.trace import Stage, Traced
from gradlaw.reports.tensors import spelled
from gradlaw.spec.formats import boolean

RULE_COLUMNS = ("rule of", "for", "read from the tape", "gives")
SELECT = "select(a, b, p, q) is p where b beats a, by being greater or the only NaN, and else q."

_LISTED = 16


def contents(value: Traced) -> str:
    """Its elements. For a large tensor, the first few."""
    if is_large(value) or not value.elements:
        return spelled(value.words)
    texts = [str(element) for element in value.elements]
    for extent in reversed(value.shape):
        texts = [f"[{', '.join(texts[at : at + extent])}]" for at in range(0, len(texts), extent)]
    return texts[0]


def is_large(value: Traced) -> bool:
    return len(value.elements) > _LISTED


def summary(value: Traced) -> list[str]:
    """What a glance at a large tensor's first elements would miss."""
    if not is_large(value):
        return []
    dtype, counts = value.dtype, Counter(value.words.unpack())
    finite = sorted(filter(dtype.is_finite, counts), key=dtype.ordinal)
    parts = []
    if len(finite) > 1 and dtype is not boolean:
        parts.append(f"from {in_decimal(dtype, finite[0])} to {in_decimal(dtype, finite[-1])}")
    special: Counter[str] = Counter()
    for word, times in counts.items():
        if dtype is boolean or dtype.is_zero(word) or not dtype.is_finite(word):
            special[in_decimal(dtype, word)] += times
    parts += [f"{times:,} of {name}" for name, times in sorted(special.items())]
    return parts if len(counts) > 1 else []


def role(value: Traced) -> str:
    """What it is, where its definition does not say."""
    if value.gradient_of and value.stage.is_tangent:
        return f"the tangent of {value.gradient_of.name}"
    if value.gradient_of:
        return f"{'part of ' * value.is_partial}the gradient of {value.gradient_of.name}"
    return "literal" if value.is_literal else "implicit broadcast" if value.is_implicit else ""


def primitives(stage: Stage) -> list[tuple[str, str]]:
    """What a forward step opens into, with each one's role. A lone primitive opens into nothing."""
    rows = [(definition(value), role(value)) for value in stage.values]
    is_plain = len(rows) == 1 and rows[0][0].split("(")[0] == stage.title.split("(")[0]
    return [] if is_plain or stage.rules or stage.is_input else rows


def rule_rows(stage: Stage) -> Iterator[tuple[str, str, str, str]]:
    """For each rule: whose it is, for which operand, what it read, and what it gave."""
    for rule in stage.rules:
        op, target = rule.result.op.name if rule.result.op else "", rule.target.name
        read = ", ".join(literal_of(value) or value.name for value in rule.read) or "nothing"
        yield op, target, read, inlined(cast("Traced", rule.contribution))
        if rule.accumulation:
            yield "accumulation", target, "", inlined(rule.accumulation)
