"""An executable specification of tensor ops and reverse-mode autodiff, exact to the bit.

The names in `__all__` are the public API. Each is imported on first use, so that the command line
and pytest start quickly, and `gradlaw.spec` and `gradlaw.reference` load without numpy.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gradlaw.version import __version__ as __version__

if TYPE_CHECKING:
    from gradlaw.check.api import check
    from gradlaw.backends.adapter import Adapter
    from gradlaw.backends.loader import adapter
    from gradlaw.engine.autodiff import grad, vjp
    from gradlaw.engine.tracer import record
    from gradlaw.engine.tensor import Tensor, tensor
    from gradlaw.explain.explanation import explain
    from gradlaw.spec.errors import (
        BadAxis, BadCase, BadExtent, BadIndex, BadRank, BadRequest, FormatMismatch, GradlawError,
        IncompatibleBroadcast, NotReducible, TooLarge, UnsafeFloatMode, WindowDoesNotFit,
    )  # fmt: skip
    from gradlaw.spec.formats import (
        Format, bfloat16, float8_e4m3fn, float8_e5m2, float16, float32, float64,
    )  # fmt: skip
    from gradlaw.spec.limits import Limits, limited
    from gradlaw.spec.ops import (
        abs, add, avg_pool, broadcast_along, broadcast_axes, broadcast_to, cast, concat, conv2d,
        cross_entropy, div, exp, fold, gather, layer_norm, log, log_softmax, logsumexp, matmul,
        max_along, max_pool, maximum, mean, mean_along, minimum, mul, narrow, neg, pad, permute,
        pow, reduce_to, relu, reshape, rms_norm, scatter, sigmoid, softmax, sqrt, squeeze, sub, sum,
        sum_along, sum_to_size, tanh, unfold, unsqueeze,
    )  # fmt: skip
    from gradlaw.spec.program import Program


_HOMES = {
    "Tensor": "engine.tensor",
    "tensor": "engine.tensor",
    "grad": "engine.autodiff",
    "vjp": "engine.autodiff",
    "record": "engine.tracer",
    "Adapter": "backends.adapter",
    "adapter": "backends.loader",
    "check": "check.api",
    "explain": "explain.explanation",
}
_SPEC_MODULES = ("errors", "formats", "limits", "ops", "program")

__all__ = [
    "Adapter",
    "BadAxis",
    "BadCase",
    "BadExtent",
    "BadIndex",
    "BadRank",
    "BadRequest",
    "Format",
    "FormatMismatch",
    "GradlawError",
    "IncompatibleBroadcast",
    "Limits",
    "NotReducible",
    "Program",
    "Tensor",
    "TooLarge",
    "UnsafeFloatMode",
    "WindowDoesNotFit",
    "abs",
    "adapter",
    "add",
    "avg_pool",
    "bfloat16",
    "broadcast_along",
    "broadcast_axes",
    "broadcast_to",
    "cast",
    "check",
    "concat",
    "conv2d",
    "cross_entropy",
    "div",
    "exp",
    "explain",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "fold",
    "gather",
    "grad",
    "layer_norm",
    "limited",
    "log",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max_along",
    "max_pool",
    "maximum",
    "mean",
    "mean_along",
    "minimum",
    "mul",
    "narrow",
    "neg",
    "pad",
    "permute",
    "pow",
    "record",
    "reduce_to",
    "relu",
    "reshape",
    "rms_norm",
    "scatter",
    "sigmoid",
    "softmax",
    "sqrt",
    "squeeze",
    "sub",
    "sum",
    "sum_along",
    "sum_to_size",
    "tanh",
    "tensor",
    "unfold",
    "unsqueeze",
    "vjp",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("gradlaw.testing")
    if name not in __all__:
        raise AttributeError(f"module 'gradlaw' has no attribute {name!r}")
    homes = [_HOMES[name]] if name in _HOMES else [f"spec.{module}" for module in _SPEC_MODULES]
    modules = (vars(import_module(f"gradlaw.{home}")) for home in homes)
    found = globals()[name] = next(names[name] for names in modules if name in names)
    return found


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the package `check` or `explain` must not hide the function of that name.
        if name not in _HOMES or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
