"""A whole formula on single words, bounded by a value and a radius (`bound.closed_form`)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from gradlaw.engine.autodiff import derivative_or_zero
from gradlaw.engine.tape import Tape, pull_back
from gradlaw.engine.taped import slot_on, watched
from gradlaw.engine.tensor import Tensor, data_of
from gradlaw.laws.bounds.closed_forms import InClosedForm, has_subnormals
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.judge.lifts import lifted
from gradlaw.laws.judge.usual_formulas import Formula

# Intervals take a product term by term, which beyond this many terms is too slow.
_MOST_TERMS_IN_INTERVALS = 2**17


class _Run:
    """A formula on a tape of its own."""

    def __init__(self, formula: Formula, operands: Sequence[Tensor]) -> None:
        tape = Tape(first_order=True)
        self.leaves = [watched(x, tape) for x in operands]
        self.result = cast("Tensor", formula(*self.leaves))
        self.end, self.entries = slot_on(tape, self.result), tape.close()

    def gradient(self, cotangent: Tensor, position: int) -> Any:
        found = None
        if self.end is not None:
            (found,) = pull_back(self.entries, self.end, cotangent, [position])
        return data_of(derivative_or_zero(found, self.leaves[position]))


class Bounded:
    """By radii where they hold, and else by intervals. `terms` counts those of its products."""

    def __init__(
        self,
        formula: Formula,
        kernels: Enclosing,
        operands: Sequence[Enclosure],
        terms: int = 0,
        in_intervals: Formula | None = None,
    ) -> None:
        self.in_intervals = in_intervals or formula
        self.formula, self.kernels, self.operands = formula, kernels, operands
        self.estimating = InClosedForm(kernels.roundoff)
        self.is_large = terms > _MOST_TERMS_IN_INTERVALS

    def value(self) -> Enclosure:
        if self._suits(self.operands):
            found = data_of(self._by_radii.result)
            if closed := self._closed(found):
                is_doubted = any(x.doubt.any() for x in self.operands)
                return closed.doubting(is_doubted and np.isnan(data_of(self._marked.result).value))
        return cast("Enclosure", data_of(self._by_intervals.result))

    def gradient(self, cotangent: Enclosure, position: int) -> Enclosure:
        if self._suits(self.operands) and (self.is_large or not cotangent.nan.any()):
            found = self._by_radii.gradient(self._estimated(cotangent), position)
            if closed := self._closed(found):
                if not any(x.doubt.any() for x in (cotangent, *self.operands)):
                    return closed
                marked = self._marked.gradient(self._estimated(cotangent, marks=True), position)
                return closed.doubting(np.isnan(marked.value))
        by_intervals = self._by_intervals.gradient(lifted(cotangent, self.kernels), position)
        return cast("Enclosure", by_intervals)

    def _suits(self, operands: Sequence[Enclosure]) -> bool:
        if not all(np.size(x.low) for x in operands):
            return False
        may_flush = self.kernels.flushes and has_subnormals(operands)
        is_plain = all(x.is_point for x in operands) and np.isfinite(operands[0].low).all()
        return self.is_large or bool(is_plain and not may_flush)

    def _closed(self, found: Estimate) -> Enclosure | None:
        unknown = ~np.isfinite(found.value + found.error)
        if unknown.any() and not self.is_large:
            return None
        low, high = (np.asarray(found.value + step) for step in (-found.error, found.error))
        is_nan = np.isnan(found.value)
        result = Enclosure(found.dtype, low, high, is_nan, np.zeros(low.shape, bool), free=True)
        return result.anything(unknown & ~is_nan).doubting(unknown & ~is_nan)

    def _estimated(self, x: Enclosure, *, marks: bool = False) -> Tensor:
        """With `marks`, what is in doubt is NaN, and so is all that comes of it."""
        estimate = Estimate.of(self.kernels.flushed(x))
        if marks and x.dtype.is_float:
            estimate = Estimate(x.dtype, np.where(x.doubt, np.nan, estimate.value))
        return Tensor(self.estimating, estimate, x.dtype, np.shape(x.low))

    @cached_property
    def _by_radii(self) -> _Run:
        return _Run(self.formula, list(map(self._estimated, self.operands)))

    @cached_property
    def _marked(self) -> _Run:
        return _Run(self.formula, [self._estimated(x, marks=True) for x in self.operands])

    @cached_property
    def _by_intervals(self) -> _Run:
        return _Run(self.in_intervals, [lifted(x, self.kernels) for x in self.operands])
