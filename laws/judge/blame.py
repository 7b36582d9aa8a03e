"""Which steps a wrong value came from, and what is unusual about their operands."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.spec.formats import Format, boolean
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.program import Program, Step
from gradlaw.spec.symptoms import DIRECTIONS, TANGENT, Trait
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.words import Words

VIEWS = ("permute", "narrow", "squeeze", "flip", "broadcast_to")
"""The ops by which a case lays its operands out."""
_OF_VALUES = (Trait.TINY, Trait.HIGH, Trait.LOW, Trait.NONFINITE)
_LEAST_ORDINARY, _MOST_ORDINARY, _MOST_IN_A_SMALL_OPERAND = 2**-4, 2**3, 256


class Blame(NamedTuple):
    steps: tuple[Step, ...]
    """The forward steps that the reply does not tell apart."""
    direction: str
    operands: tuple[str, ...]
    """What those read from others, and then the cotangents."""

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.op for step in self.steps)) or ("grad",)

    @property
    def is_chain(self) -> bool:
        """Whether it is more than calls of one op, side by side."""
        made = {step.out for step in self.steps}
        return len(self.ops) > 1 or any(not made.isdisjoint(step.names) for step in self.steps)

    def dtype(self, program: Program) -> Format:
        return leading_format([program.signatures[name].dtype for name in self.operands])


def leading_format(formats: Sequence[Format]) -> Format:
    """That of the numbers, rather than of a mask or of indices beside them."""
    return min(formats, key=lambda dtype: (not dtype.is_float, dtype is boolean))


def views_of(program: Program) -> set[str]:
    """The values that only lay an input out."""
    views: set[str] = set()
    for step in program.steps:
        if step.op in VIEWS and (step.names[0] in program.inputs or step.names[0] in views):
            views.add(step.out)
    return views


def blame(program: Program, step: Step) -> Blame:
    order = min(program.orders[step.out], 2) if step.op in DERIVATIVES else 0
    if order == 1:
        involved = {passed.out for passed in program.between(step.names[2], step.names[0])}
    elif order or any(x not in program.outputs and x not in program.inputs for x in step.names):
        involved = set(program.ancestors(step.names[:1] if order else [step.out]))
    else:
        involved = {step.out}
    blamed = blame_of(program, involved, order, step.names[1:2] if order else [])
    return blamed._replace(direction=TANGENT) if step.op == "jvp" else blamed


def blame_of(program: Program, involved: set[str], order: int, cotangents: list[str]) -> Blame:
    steps = [x for x in program.steps if x.out in involved and x.op not in DERIVATIVES]
    passed_on = {*cotangents, *(name for x in steps for name in x.names)}
    layouts = views_of(program) & passed_on
    steps = [x for x in steps if x.out not in layouts] or steps
    made = {x.out for x in steps}
    read = [name for x in steps for name in x.names if name not in made]
    return Blame(tuple(steps), DIRECTIONS[order], tuple(dict.fromkeys([*read, *cotangents])))


def shape_traits(program: Program, blamed: Blame) -> frozenset[Trait]:
    sizes = [prod(program.signatures[name].shape) for name in blamed.operands]
    holds = {
        Trait.EMPTY: min(sizes) == 0,
        Trait.SINGLE: max(sizes) == 1,
        Trait.LARGE: max(sizes) > _MOST_IN_A_SMALL_OPERAND,
        Trait.STRIDED: not views_of(program).isdisjoint(blamed.operands),
    }
    return frozenset(trait for trait in holds if holds[trait])


@np.errstate(all="ignore")
def unusual_values(blamed: Blame, values: Mapping[str, Words], result: Words | None) -> Array:
    """Bits for `value_traits`: for each flat element of the result, or once for them all."""
    operands = [values[name] for name in blamed.operands if name in values]
    by_element = result is not None and all(x.shape == result.shape for x in operands)
    by_element &= all(isinstance(step.declaration, Elementwise) for step in blamed.steps)
    found = np.zeros((), np.int16)
    for words in (x for x in operands if x.size and x.dtype.is_float):
        x = as_float64(to_array(words)).reshape(-1)
        least, most = (x, x) if by_element else (x.min(), x.max())
        size = np.maximum(-least, most)
        holds = (size < _LEAST_ORDINARY, most > _MOST_ORDINARY, least < -_MOST_ORDINARY)
        bits = sum(each.astype(np.int16) << at for at, each in enumerate(holds))
        found = found | np.where(np.isfinite(size), bits, 2 ** len(_OF_VALUES) - 1).astype(np.int16)
    return np.asarray(found)


def value_traits(bits: int) -> frozenset[Trait]:
    return frozenset(trait for at, trait in enumerate(_OF_VALUES) if bits >> at & 1)
