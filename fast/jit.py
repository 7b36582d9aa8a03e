"""When the `jit` extra runs. numba takes most of a second to load, so small work goes without.

The variable GRADLAW_JIT is `auto` (the default), `off`, or `always`, which ignores the sizes.
"""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gradlaw.fast import self_tests, tuning
from gradlaw.fast.self_tests import (
    ACCUMULATORS,
    identical,
    running_total,
    self_test,
    telling_terms,
)
from gradlaw.spec.errors import BadRequest, unknown

_MODES = ("auto", "off", "always")


def kernels() -> Any:
    """The module `compiled`."""
    return import_module("gradlaw.fast.compiled")


def functions() -> Any:
    """The module `compiled_functions`."""
    return import_module("gradlaw.fast.compiled_functions")


def pays(work: int, worth_loading: int) -> bool:
    """Whether to use compiled code for this many terms, multiplications or elements."""
    mode = os.environ.get("GRADLAW_JIT") or "auto"
    if mode == "auto":
        is_loaded = self_tests.OUTCOMES.get(numba_keeps_order.__name__)
        large = work >= (tuning.JIT_ONCE_LOADED if is_loaded else worth_loading)
        return large and numba_keeps_order()
    if mode not in _MODES:
        raise BadRequest(f"GRADLAW_JIT: {unknown('mode', mode, _MODES)}")
    if mode == "always" and not numba_keeps_order() and find_spec("numba") is None:
        raise BadRequest(
            "GRADLAW_JIT=always needs numba; `pip install numba` adds it, as does"
            ' `pip install ".[jit]"` in a clone'
        )
    return mode == "always" and numba_keeps_order()


@self_test
def numba_keeps_order() -> bool:
    if find_spec("numba") is None:
        return False
    try:
        return all(map(_gives_the_plain_words, ACCUMULATORS))
    except Exception as error:  # such as a numba that is too old for this numpy
        warnings.warn(f"gradlaw goes on without numba, which fails: {error}", stacklevel=1)
        return False


def _gives_the_plain_words(dtype: type[np.floating]) -> bool:
    terms, right = telling_terms((2, 11, 40), dtype), telling_terms((2, 40, 19), dtype)
    sums, products = np.zeros(11, dtype), np.zeros((2, 11, 19), dtype)
    kernels().add_terms(sums, terms)
    kernels().add_products(products, terms, right)
    return identical(sums, running_total(np.hstack(list(terms)), 1)) and identical(
        products, running_total(terms[..., None] * right[:, None], 2)
    )
