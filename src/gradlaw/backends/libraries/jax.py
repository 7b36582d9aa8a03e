"""The `jax` and `jax:jit` adapters: JAX's own ops and `jax.vjp`."""

from collections.abc import Callable
from dataclasses import replace

from gradlaw.backends.adapter import Adapter, Values, structure
from gradlaw.backends.libraries.array_api import adding_rows, standard_rows
from gradlaw.backends.libraries.table import Table
from gradlaw.spec.cases import Reply
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.program import Program

_WINDOW = "(1, 1, {size}, {size}), (1, 1, {stride}, {stride})"

_IMPORTS = {"jax": "import jax", "jnp": "import jax.numpy as jnp", "np": "import numpy as np"}
# For snippets alone: the adapter leaves its caller's setting as it is.
_X64 = dict.fromkeys(("int64", "float64"), 'jax.config.update("jax_enable_x64", True)')

TABLE = Table(
    imports=_IMPORTS | _X64,
    tensor="jax.device_put(np.array({elements}).astype(jnp.{dtype}).reshape({shape}))",
    vjp="jax.vjp",
    compilers={"jit": "@jax.jit"},
    rows={
        **standard_rows("jnp"),
        **adding_rows("jnp.ZEROS.at[INDEX].add(TERMS)"),
        **{op: f"jax.nn.{op}({{x}})" for op in ("relu", "sigmoid", "silu")},
        **{op: f"jax.nn.{op}({{x}}, {{axis}})" for op in ("softmax", "log_softmax", "logsumexp")},
        **{op: f"jax.lax.{op}({{x}})" for op in ("rsqrt", "erf", "erfc")},
        "exp2": "jnp.exp2({x})",
        "narrow": "jax.lax.slice_in_dim({x}, {start}, {start + length}, axis={axis})",
        "pad": "jnp.pad({x}, {pad_widths(x.shape, axis, start, extent)})",
        "max_pool": "jax.lax.reduce_window({x}, -jnp.inf, jax.lax.max, " + _WINDOW + ","
        " {[(0, 0)] * 2 + [(padding, padding)] * 2}, None, (1, 1, {dilation}, {dilation}))",
        "avg_pool": "jax.lax.reduce_window({x}, 0.0, jax.lax.add, " + _WINDOW + ', "VALID")'
        " / {size * size}",
        "conv2d": "jax.lax.conv_general_dilated({x}, {weight}, ({stride}, {stride}),"
        " {[(padding, padding)] * 2}, rhs_dilation=({dilation}, {dilation}))",
        "layer_norm": "jax.nn.standardize({x}, axis=-1, epsilon={eps})",
        "cross_entropy": "-jnp.take_along_axis(jax.nn.log_softmax({x}, 1),"
        " np.array({targets}, np.int32).reshape(-1, 1), 1).mean()",
    },
)


class JaxAdapter(Adapter):
    def __init__(self, *, jit: bool) -> None:
        import jax

        if jit and jax.config.jax_disable_jit:
            raise BadRequest("jax.jit is switched off, as by JAX_DISABLE_JIT")
        super().__init__(
            "jax:jit" if jit else "jax",
            # JAX documents its float8 types as experimental, for casts and matrix products only.
            dtypes=[dtype for dtype in FORMATS.values() if dtype.bits > 8],
            ops=replace(TABLE, imports=_IMPORTS).kernels(),
            from_numpy=jax.device_put,
            vjp=jax.vjp,
            version=jax.__version__,
            device=jax.devices()[0].device_kind,
            compiles=True,
        )
        self._jit = jax.jit if jit else None
        self._compiled: dict[tuple[object, ...], Callable[[Values], Values]] = {}

    def answer(self, program: Program) -> Reply:
        import jax

        with jax.enable_x64(True):
            return super().answer(program)

    def _evaluate(self, program: Program, inputs: Values) -> Values:
        if not self._jit:
            return super()._evaluate(program, inputs)

        def function(traced: Values) -> Values:
            values = self._run(program, program.steps, traced)
            return {name: values[name] for name in program.outputs if name not in traced}

        key = (structure(program), *(self._ops.get(step.op) for step in program.steps))
        if key not in self._compiled:
            self._compiled[key] = self._jit(function)
        return inputs | self._compiled[key](inputs)
