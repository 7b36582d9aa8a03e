"""numpy's own matrix product, on one thread."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from gradlaw.fast.arrays import Array

_thread_pools = cache(ThreadpoolController)


def product(a: Array, b: Array) -> Array:
    # BLAS's other threads would go on spinning, and starve the other jobs.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return np.asarray(a @ b)
