"""Faults of about one rounding in a 16-bit format. They measure how tight the bounds are."""

import numpy as np

from zoo.engine import wide
from zoo.planting import Call, fault
from zoo.tuned import Tuned

SLIGHT = {}

_WITNESSES = {
    "sum_along": lambda draw: Call(draw(256, 8), axis=1),
    "mean_along": lambda draw: Call(draw(256, 7), axis=1),
    "matmul": lambda draw: Call(draw(16, 16), draw(16, 16)),
    "conv2d": lambda d: Call(d(2, 4, 8, 8), d(8, 4, 3, 3), stride=1, padding=0, dilation=1),
    "softmax": lambda draw: Call(draw(16, 16), axis=1),
    "log_softmax": lambda draw: Call(draw(16, 16), axis=1),
    "layer_norm": lambda draw: Call(draw(16, 16), eps=1e-5),
    "rms_norm": lambda draw: Call(draw(16, 16), eps=1e-5),
}


class Slight(Tuned):
    op = dtype = None

    def is_struck(self, op, dtype):
        return op == self.op and dtype == self.dtype


class ValuesAreLarge(Slight):
    kind = "values 0.5% large"

    def store(self, op, array, dtype):
        return super().store(op, array * 1.005 if self.is_struck(op, dtype) else array, dtype)


class GradientsAreSmall(Slight):
    kind = "gradients 0.5% small"

    def store_gradient(self, op, array, dtype):
        array = wide(array) * 0.995 if self.is_struck(op, dtype) else array
        return super().store_gradient(op, array, dtype)


class Truncates(Slight):
    kind = "truncation"

    def store(self, op, array, dtype):
        nearest = super().store(op, array, dtype)
        if not self.is_struck(op, dtype):
            return nearest
        rounded_away = np.abs(wide(nearest)) > np.abs(array)
        return np.asarray(nearest.view(np.uint16) - rounded_away).view(dtype)


def _plant(mistake, op, dtype):
    name = f"{dtype.title()}{op.title().replace('_', '')}{mistake.__name__}"
    # A global of this module, so that the class can be pickled for a worker.
    globals()[name] = type(name, (mistake,), {"op": op, "dtype": np.dtype(dtype)})
    fault(mistake.kind, op, dtype, _WITNESSES[op], SLIGHT)(globals()[name])


for _dtype in ("bfloat16", "float16"):
    for _op in _WITNESSES:
        for _mistake in (ValuesAreLarge, GradientsAreSmall, Truncates):
            _plant(_mistake, _op, _dtype)
