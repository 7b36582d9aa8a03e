"""Scans, reductions and orders along an axis."""

import numpy as np

from zoo.engine import Var, wide, with_axis
from zoo.extended.lookups import Lookups
from zoo.tuned import dense


class Rows(Lookups):
    def scan(self, terms):
        """The running sums along the last axis, in the accumulator's format."""
        return np.add.accumulate(terms, -1)

    def cumsum(self, x, axis):
        sums = self.scan(dense(x.value.swapaxes(axis, -1))).swapaxes(axis, -1) + 0
        return Var(self.rounded(sums, x.dtype), (x, lambda g: self.d_cumsum(g, axis)))

    def d_cumsum(self, g, axis):
        return self.flip(self.cumsum(self.flip(g, axis), axis), axis)

    def paired(self, x, axis):
        """Two tensors whose product is the next row. An odd element out is left for later."""
        half = x.shape[axis] // 2
        return self.narrow(x, axis, 0, half), self.narrow(x, axis, half, half)

    def prod_along(self, x, axis):
        def formula(x):
            if not x.shape[axis]:
                return Var(np.ones(with_axis(x.shape, axis), x.dtype))
            while (count := x.shape[axis]) > 1:
                rest = self.narrow(x, axis, count - count % 2, count % 2)
                x = self.concat(self.mul(*self.paired(x, axis)), rest, axis=axis)
            return self.squeeze(x, axis)

        return self.widened(x, formula)

    def squared_deviations(self, x, axis):
        centred = self.sub(x, self.unsqueeze(self.mean_along(x, axis), axis))
        return self.sum_along(self.mul(centred, centred), axis)

    def variance_along(self, x, axis, correction):
        count = float(max(x.shape[axis] - correction, 0))
        return self.widened(x, lambda x: self.div(self.squared_deviations(x, axis), count))

    def unit(self, array, axis):
        """For each row, a power of two that is near its largest magnitude."""
        peak = np.abs(array).max(axis, keepdims=True, initial=0)
        return np.ldexp(np.ones_like(peak), np.frexp(peak)[1] - 1)

    def direction(self, scaled, squares):
        """Each row over its length, and zeros for a row of zeros."""
        return self.div(scaled, self.sqrt(self.choose(squares.value == 0, 1.0, squares)))

    def norm_along(self, x, axis):
        def formula(x):
            unit = self.unit(x.value, axis)
            scaled = self.div(x, Var(unit))
            squares = self.row_sum(self.mul(scaled, scaled), axis)

            def rule(g):
                return self.mul(self.only(squares.value != 0, g), self.direction(scaled, squares))

            return self.squeeze(Var(np.sqrt(squares.value) * unit, (x, rule)), axis)

        return self.widened(x, formula)

    # Order

    def loser(self, array, axis):
        return wide(array).argmin(axis, keepdims=True)

    def min_along(self, x, axis):
        loser = self.loser(x.value, axis)
        lost = np.indices(x.shape, sparse=True)[axis] == loser
        return Var(
            np.take_along_axis(x.value, loser, axis).squeeze(axis),
            (x, lambda g: self.only(lost, self.broadcast_along(g, axis, x.shape[axis]))),
        )

    def argmax_along(self, x, axis):
        return Var(self.winner(x.value, axis).squeeze(axis).astype(np.int64))

    def argmin_along(self, x, axis):
        return Var(self.loser(x.value, axis).squeeze(axis).astype(np.int64))

    def order(self, array, axis):
        return np.argsort(wide(array), axis, kind="stable")

    def argsort(self, x, axis):
        return Var(self.order(x.value, axis).astype(np.int64))

    def sort(self, x, axis):
        return self.take_along(x, self.argsort(x, axis), axis)
