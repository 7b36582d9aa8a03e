"""A small backend into which any few faults can be put, each confined to some operands."""

from typing import NamedTuple

import numpy as np

import gradlaw as gl
from gradlaw.backends.base import BackendFailure

_SOUND = {"neg": np.negative, "exp": lambda x: np.exp(x.astype("f8")).astype(x.dtype)}


class _Died(BaseException):
    pass


def _dies(hung):
    def effect(y):
        raise _Died(hung)

    return effect


def _raises(y):
    raise RuntimeError("no kernel")


def _moved(ulps):
    def effect(y):
        moved = (y.view("u4") + np.uint32(ulps)).view("f4")
        return np.where(np.isfinite(y) & np.isfinite(moved), moved, y)

    return effect


EFFECTS = {
    "crashes": _dies(hung=False),
    "hangs": _dies(hung=True),
    "raises": _raises,
    "gives NaN": lambda y: np.full_like(y, np.nan),
    "is 61 ULP off": _moved(61),
    "is 122 ULP off": _moved(122),
    "is doubled": _moved(2**23),
}
PLACES = {
    "on one element": lambda x: np.full(x.shape, x.size == 1),
    "on large tensors": lambda x: np.full(x.shape, x.size > 1000),
    "on small tensors": lambda x: np.full(x.shape, 1 < x.size < 100),
    "from 20 to 80": lambda x: (x > 20) & (x < 80),
    "from -80 to -20": lambda x: (x < -20) & (x > -80),
    "everywhere": lambda x: np.full(x.shape, True),
}


class Fault(NamedTuple):
    op: str
    effect: str
    place: str


class Faulty(gl.Adapter):
    """It dies as a process would. Where two faults meet, the last decides."""

    def __init__(self, *faults):
        def kernel(op):
            def run(x):
                y = sound = np.asarray(_SOUND[op](x))
                for fault in (each for each in faults if each.op == op):
                    if (where := PLACES[fault.place](x)).any():
                        y = np.where(where, EFFECTS[fault.effect](sound), y)
                return y

            return run

        super().__init__("faulty", dtypes=["float32"], ops={op: kernel(op) for op in _SOUND})

    def answer(self, program):
        try:
            return super().answer(program)
        except _Died as death:
            raise BackendFailure("it died", hung=death.args[0]) from None
