"""Reading and writing by a tensor of indices."""

import numpy as np

from zoo.engine import Var, at, wide, with_axis
from zoo.extended.functions import Functions


class Lookups(Functions):
    def positions(self, indices, x, axis):
        """The indices into that axis of x, each counted from its start."""
        indices = indices.astype(np.int64)
        return np.where(indices < 0, indices + x.shape[axis], indices)

    def take(self, x, indices, axis):
        taken = self.gather(x, axis, self.positions(indices.value, x, axis).reshape(-1))
        return self.reshape(taken, with_axis(x.shape, axis, *indices.shape))

    def take_along(self, x, indices, axis):
        places = np.arange(x.value.size).reshape(x.shape)
        places = np.take_along_axis(places, self.positions(indices.value, x, axis), axis)
        taken = self.gather(self.reshape(x, (x.value.size,)), 0, places.reshape(-1))
        return self.reshape(taken, places.shape)

    def add_at(self, x, indices, updates, axis):
        places = self.positions(indices.value, x, axis).reshape(-1)
        slices = self.reshape(updates, with_axis(x.shape, axis, len(places)))
        totals = wide(x.value).copy()
        self.add_into(totals, at(axis, places), wide(slices.value))
        return Var(
            totals.astype(x.dtype),
            (x, lambda g: g),
            (slices, lambda g: self.gather(g, axis, places)),
        )

    def put_at(self, x, indices, updates, axis):
        places, extent = self.positions(indices.value, x, axis).reshape(-1), x.shape[axis]
        slices = self.reshape(updates, with_axis(x.shape, axis, len(places)))
        sources = np.arange(extent)
        np.maximum.at(sources, places, extent + np.arange(len(places)))
        return self.gather(self.concat(x, slices, axis=axis), axis, sources)
