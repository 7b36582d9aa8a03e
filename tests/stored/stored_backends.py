"""The backends that the stored files were made from."""

import os
from dataclasses import replace

import numpy as np

import gradlaw as gl


def zoo():
    # Here, so that the other backends load where the zoo is not on the path.
    from zoo.engine import EngineAdapter
    from zoo.faults import FAULTS

    backend = EngineAdapter(FAULTS["NegSubtractsFromZero"].engine())
    formats = (gl.float32, gl.bfloat16, gl.float64)  # those that it had then
    backend.greeting = replace(backend.greeting, dtypes=formats)
    return backend


def halting():
    """A `neg` that is wrong at 1.25, and with HALT set stops a sweep at 1.5."""

    def neg(x):
        if "HALT" in os.environ and x.size and x.flat[0] == 1.5:
            raise NotImplementedError
        return np.where(x == 1.25, x, -x)

    return gl.Adapter("halting", dtypes=["float32"], ops={"neg": neg})


def crashing(wrong_from=None):
    def neg(x):
        if x.size == 1:
            os._exit(3)
        return -x * np.float32(1 + bool(wrong_from and x.size > wrong_from))

    return gl.Adapter("crashing", dtypes=["float32"], ops={"neg": neg})


def crashing_and_wrong():
    return crashing(wrong_from=1000)
