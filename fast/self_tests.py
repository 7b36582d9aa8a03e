"""Guards for whatever numpy, libm or numba does but does not promise.

Each reliance is tried at its first use. If it fails, a plain and slower method takes over.
"""

from collections.abc import Callable
from functools import wraps

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec.shapes import Shape, replace_axis

Test = Callable[[], bool]

SELF_TESTS: dict[str, Test] = {}
OUTCOMES: dict[str, bool] = {}
"""By the test's name. Enter False here to force the fallback."""

ACCUMULATORS: tuple[type[np.floating], ...] = (np.float32, np.float64)


def self_test(test: Test) -> Test:
    """Makes a test run once, and then give its outcome."""
    name = test.__name__
    SELF_TESTS[name] = test

    @wraps(test)
    def outcome() -> bool:
        if name not in OUTCOMES:
            OUTCOMES[name] = test()
        return OUTCOMES[name]

    return outcome


def telling_terms(shape: Shape, dtype: type[np.floating]) -> Array:
    """Terms with full significands and mixed signs, whose sums show their order and any FMA."""
    steps = np.arange(1, np.prod(shape) + 1)
    terms: Array = (steps * steps * 7919 % 10007 - 5003) / (1 + steps * 31 % 97)
    return terms.astype(dtype).reshape(shape)


def running_total(x: Array, axis: int) -> Array:
    """The plain ordered sum: `cumsum` shows every partial sum, so it has only one order."""
    if not x.shape[axis]:
        return np.zeros(replace_axis(x.shape, axis), x.dtype)
    return np.asarray(x.cumsum(axis).take(-1, axis) + 0)  # a fold from +0.0 is never -0.0


def identical(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.tobytes() == b.tobytes()
