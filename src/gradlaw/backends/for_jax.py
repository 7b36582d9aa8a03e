"""The `jax` and `jax:jit` adapters: JAX's own ops and `jax.vjp`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

from gradlaw.backends.adapter import Adapter, Kernel, Values, structure
from gradlaw.backends.for_array_api import standard_ops
from gradlaw.backends.spelling import at_axis, fold_by, pad_widths
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import replace_axis


def _scatter(x: Any, axis: int, indices: Any, extent: int) -> Any:
    zeros = jnp.zeros(replace_axis(x.shape, axis, extent), x.dtype)
    return zeros.at[at_axis(x.shape, axis, np.array(indices, np.int32))].add(x)


def _max_pool(x: Any, size: int, stride: int, padding: int, dilation: int) -> Any:
    if x.dtype == jnp.float8_e4m3fn:
        raise NotImplementedError("reduce_window starts from -inf, which float8_e4m3fn lacks")
    edges = [(0, 0), (0, 0), (padding, padding), (padding, padding)]
    window, strides, dilations = ((1, 1, n, n) for n in (size, stride, dilation))
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, edges, None, dilations)


def _avg_pool(x: Any, size: int, stride: int) -> Any:
    window, strides = (1, 1, size, size), (1, 1, stride, stride)
    return lax.reduce_window(x, 0.0, lax.add, window, strides, "VALID") / (size * size)


def _cross_entropy(x: Any, targets: Any) -> Any:
    chosen = np.array(targets, np.int32).reshape(-1, 1)
    return -jnp.take_along_axis(jax.nn.log_softmax(x, axis=1), chosen, axis=1).mean()


OPS: dict[str, Kernel] = standard_ops(jnp) | {
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "narrow": lambda x, axis, start, length: lax.slice_in_dim(x, start, start + length, axis=axis),
    "pad": lambda x, axis, start, extent: jnp.pad(x, pad_widths(x.shape, axis, start, extent)),
    "scatter": _scatter,
    "fold": fold_by(_scatter),
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "conv2d": lambda x, weight, stride, padding, dilation: lax.conv_general_dilated(
        x, weight, (stride, stride), [(padding, padding)] * 2, rhs_dilation=(dilation, dilation)
    ),
    "softmax": lambda x, axis: jax.nn.softmax(x, axis),
    "log_softmax": lambda x, axis: jax.nn.log_softmax(x, axis),
    "logsumexp": lambda x, axis: jax.nn.logsumexp(x, axis),
    "layer_norm": lambda x, eps: jax.nn.standardize(x, axis=-1, epsilon=eps),
    "cross_entropy": _cross_entropy,
}


class JaxAdapter(Adapter):
    def __init__(self, *, jit: bool) -> None:
        super().__init__(
            "jax:jit" if jit else "jax",
            # JAX documents its float8 types as experimental, for casts and matrix products only.
            dtypes=[dtype for dtype in FORMATS.values() if dtype.bits > 8],
            ops=OPS,
            from_numpy=jax.device_put,
            vjp=jax.vjp,
            version=jax.__version__,
            device=jax.devices()[0].device_kind,
            compiles=True,
        )
        jax.config.update("jax_enable_x64", True)
        self._jit = jit
        self._compiled: dict[tuple[object, ...], Callable[[Values], Values]] = {}

    def _evaluate(self, program: Program, inputs: Values) -> Values:
        if not self._jit:
            return super()._evaluate(program, inputs)

        def function(traced: Values) -> Values:
            values = self._run(program, program.steps, traced)
            return {name: values[name] for name in program.outputs if name not in traced}

        key = (structure(program), *(self._ops.get(step.op) for step in program.steps))
        if key not in self._compiled:
            self._compiled[key] = jax.jit(function)
        return inputs | self._compiled[key](inputs)
