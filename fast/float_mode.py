"""The canary for a processor mode in which numpy's arithmetic is not IEEE 754's."""

import sys

from gradlaw.spec.errors import UnsafeFloatMode

# Variables, not literals, so that Python's compiler cannot do the arithmetic ahead of time.
_SMALLEST_NORMAL = sys.float_info.min
_NEGLIGIBLE = 2.0**-60


def require_ieee_mode() -> None:
    if _SMALLEST_NORMAL * 0.25 * 4.0 != _SMALLEST_NORMAL:
        raise UnsafeFloatMode(
            "flush-to-zero is on in this thread, so `fast` would lose subnormals. A library built"
            " with -ffast-math, or torch.set_flush_denormal(True), switches it on. Switch it off,"
            " or use on='reference'."
        )
    if 1.0 + _NEGLIGIBLE != 1.0 - _NEGLIGIBLE:
        raise UnsafeFloatMode(
            "this thread does not round to nearest, so `fast` would misround. Restore the rounding"
            " mode, or use on='reference'."
        )
