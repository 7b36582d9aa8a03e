"""What a test suite needs: exact assertions, checks of its own kernels, and laws of its own.

The names in `__all__` are public. They take numpy, torch and JAX values alike.
"""

from gradlaw.testing.assertions import assert_same_words, assert_within_ulps
from gradlaw.testing.functions import KernelWarning, check_function, gate_function, lock_function
from gradlaw.testing.own_laws import law
from gradlaw.testing.strategies import broadcastable_shapes, formats, shapes, tensors
from gradlaw.testing.suites import laws_for

__all__ = [
    "KernelWarning",
    "assert_same_words",
    "assert_within_ulps",
    "broadcastable_shapes",
    "check_function",
    "formats",
    "gate_function",
    "law",
    "laws_for",
    "lock_function",
    "shapes",
    "tensors",
]
