"""The `jax` and `jax:jit` adapters: JAX's own ops, `jax.vjp` and `jax.jvp`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from gradlaw.backends.adapter import Adapter, Values, structure
from gradlaw.backends.libraries.array_api import AT_INDICES, adding_rows, standard_rows
from gradlaw.backends.libraries.table import ONLY_HEADS, OTHERWISE, Table, declined
from gradlaw.spec.cases import Reply
from gradlaw.spec.conventions import MULTIPLYING
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import FORMATS, KINDS
from gradlaw.spec.program import Program

_WINDOW = "(1, 1, {size}, {size}), (1, 1, {stride}, {stride})"
_PADDED = _WINDOW + ", {[(0, 0)] * 2 + [(padding, padding)] * 2}"
_NO_BIAS = {"bias is not None": declined("JAX's convolutions take no bias")}

_IMPORTS = {"jax": "import jax", "jnp": "import jax.numpy as jnp", "np": "import numpy as np"}
# For snippets alone: the adapter leaves its caller's setting as it is.
_X64 = dict.fromkeys(("int64", "float64"), 'jax.config.update("jax_enable_x64", True)')


def _attention(mask: str = "") -> str:
    """JAX has the heads after the length."""
    q, k, v = (f"{{{x}}}.reshape({{with_rank({x}.shape, 4)}}).swapaxes(1, 2)" for x in "qkv")
    return (
        f"jax.nn.dot_product_attention({q}, {k}, {v}, {mask}scale={{scale}}, is_causal={{causal}})"
        ".swapaxes(1, 2).reshape({q.shape})"
    )


def _cross_entropy(targets: str) -> str:
    return f"-jnp.take_along_axis(jax.nn.log_softmax({{x}}, 1), {targets}[:, None], 1).mean()"


TABLE = Table(
    imports=_IMPORTS | _X64,
    tensor="jax.device_put(np.array({elements}).astype(jnp.{dtype}).reshape({shape}))",
    vjp="jax.vjp",
    jvp="jax.jvp",
    compilers={"jit": "@jax.jit"},
    rows={
        **standard_rows("jnp"),
        **adding_rows("jnp.ZEROS.at[INDEX].add(TERMS)"),
        **{op: f"jax.nn.{op}({{x}})" for op in ("relu", "sigmoid", "silu", "softplus")},
        **{op: f"jax.nn.{op}({{x}}, {{axis}})" for op in ("softmax", "log_softmax", "logsumexp")},
        **{op: f"jax.lax.{op}({{x}})" for op in ("rsqrt", "erf", "erfc")},
        **{
            f"{op}_along": f"jnp.{op}({{x}}, axis={{axis}}).astype(jnp.int64)"
            for op in ("argmax", "argmin")
        },
        "argsort": "jnp.argsort({x}, axis={axis}, stable=True).astype(jnp.int64)",
        "exp2": "jnp.exp2({x})",
        "gelu": "jax.nn.gelu({x}, approximate={approximate == 'tanh'})",
        "leaky_relu": "jax.nn.leaky_relu({x}, {slope})",
        "cumsum": "jnp.cumsum({x}, axis={axis})",
        "add_at": "{x}.at[" + AT_INDICES + "].add({updates})",
        "put_at": "{x}.at[" + AT_INDICES + "].set({updates})",
        "narrow": "jax.lax.slice_in_dim({x}, {start}, {start + length}, axis={axis})",
        "pad": "jnp.pad({x}, {pad_widths(x.shape, axis, start, extent)})",
        "max_pool": "jax.lax.reduce_window({x}, -jnp.inf, jax.lax.max, " + _PADDED + ","
        " None, (1, 1, {dilation}, {dilation}))",
        "avg_pool": "jax.lax.reduce_window({x}, 0.0, jax.lax.add, " + _PADDED + ") / {size * size}",
        "conv2d": "jax.lax.conv_general_dilated({x}, {weight}, ({stride}, {stride}),"
        " {[(padding, padding)] * 2}, rhs_dilation=({dilation}, {dilation}),"
        " feature_group_count={groups})",
        "conv1d": {
            **_NO_BIAS,
            OTHERWISE: "jax.lax.conv_general_dilated({x}, {weight}, {for_each(1, stride)},"
            " {[for_each(1, padding) * 2]}, rhs_dilation={for_each(1, dilation)},"
            " feature_group_count={groups})",
        },
        "conv_transpose2d": {
            **_NO_BIAS,
            "groups != 1": declined("jax.lax.conv_transpose has no groups"),
            OTHERWISE: "jax.lax.conv_transpose({x}, {weight}, {for_each(2, stride)},"
            " {margins(weight.shape[2:], padding, output_padding, dilation)},"
            ' {for_each(2, dilation)}, ("NCHW", "OIHW", "NCHW"), transpose_kernel=True)',
        },
        "attention": {
            **ONLY_HEADS,
            "v.shape[-1] != k.shape[-1]": declined("values of another depth than the keys"),
            "mask is None": _attention(),
            "is_discrete(mask)": _attention("mask={mask}, "),
            OTHERWISE: _attention("bias={mask}, "),
        },
        "layer_norm": "jax.nn.standardize({x}, axis=-1, epsilon={eps})",
        "cross_entropy": {
            "labels is None": _cross_entropy("np.array({targets}, np.int32)"),
            OTHERWISE: _cross_entropy("{labels}"),
        },
    },
)


def tf32_switches() -> tuple[Sequence[str], str]:
    """The ops that may use TF32 now, and what says so."""
    import jax

    value = jax.config.jax_default_matmul_precision
    is_by_default = value in (None, "default", "bfloat16") and jax.default_backend() == "gpu"
    is_on = is_by_default or value in ("high", "bfloat16_3x", "tensorfloat32", "TF32_TF32_F32")
    return MULTIPLYING if is_on else (), f"jax_default_matmul_precision = {value}"


class JaxAdapter(Adapter):
    _not_offered = re.compile(r"\(jvp\) to a custom_vjp function")

    def __init__(self, *, jit: bool) -> None:
        import jax

        if jit and jax.config.jax_disable_jit:
            raise BadRequest("jax.jit is switched off, as by JAX_DISABLE_JIT")
        tf32, switches = tf32_switches()
        super().__init__(
            "jax:jit" if jit else "jax",
            # JAX documents its float8 types as experimental, for casts and matrix products only.
            dtypes=[*(dtype for dtype in FORMATS.values() if dtype.bits > 8), *KINDS],
            ops=replace(TABLE, imports=_IMPORTS).kernels(),
            from_numpy=jax.device_put,
            vjp=jax.vjp,
            jvp=jax.jvp,
            version=jax.__version__,
            device=jax.devices()[0].device_kind,
            compiles=True,
            tf32=tf32,
            switches=switches,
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
