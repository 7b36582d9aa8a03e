"""The `torch`, `torch:DEVICE` and `torch:compile` adapters: torch's own ops and autograd."""

import re
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from types import FunctionType
from typing import Any

from gradlaw.backends.adapter import Adapter, Values, structure
from gradlaw.backends.arguments import with_whole_literals
from gradlaw.backends.libraries.table import (
    MASK_AND_CAUSAL,
    METHODS,
    OPERATORS,
    OTHERWISE,
    Row,
    Table,
    declined,
    on_tensors,
)
from gradlaw.engine.conversions import array_words, to_torch
from gradlaw.fast.arrays import to_array
from gradlaw.spec.conventions import MULTIPLYING
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.families import having
from gradlaw.spec.formats import DTYPES
from gradlaw.spec.program import Program, Step
from gradlaw.spec.traits import Convolves

# How torch words its refusal of a format, or of a case that it documents as outside its range.
_NOT_OFFERED = re.compile(
    r"not implemented for|Promotion for Float8|Unsupported dtype|pad should be .* half"
    r"|cannot be converted to type .* without overflow|does not currently support double backward"
    r"|derivative for \S+ is not implemented|Expected more than 1 value per channel"
    r"|batch_norm eps must be positive|Nested forward mode AD is not supported"
)


# For matrix products and for convolutions: the switch since torch 2.9, and the one before it.
_SWITCHES = {
    "cuda": (
        ("cuda.matmul.fp32_precision", "cuda.matmul.allow_tf32"),
        ("cudnn.conv.fp32_precision", "cudnn.allow_tf32"),
    ),
    **dict.fromkeys(
        ("cpu", "xpu"), (("mkldnn.matmul.fp32_precision",), ("mkldnn.conv.fp32_precision",))
    ),
}


def _index(indices: str) -> str:
    return f"{{x}}.new_tensor({{{indices}}}, dtype=torch.long)"


def _on_tensors(row: str, names: str = "a b") -> dict[str, str]:
    return on_tensors(row, names, "LIKE.new_tensor(NUMBER)")


def _on_images(row: str, extents: str = "x.shape[1:]") -> Row:
    """torch's image ops are documented for an empty batch, but for no other empty axis."""
    return {
        f"0 in {extents}": declined("an image with an empty axis other than the batch"),
        OTHERWISE: row,
    }


def _convolution(name: str, more: str = "") -> Row:
    steps = f"stride={{stride}}, padding={{padding}}{more}, dilation={{dilation}}"
    row = f"F.{name}({{x}}, {{weight}}, {{bias}}, {steps}, groups={{groups}})"
    return _on_images(row, "(*x.shape[1:], *weight.shape)")


def _cross_entropy(targets: str, when: str) -> dict[str, str]:
    call = f"F.cross_entropy({{x}}, {targets}"
    return {
        f"{when} and ignore_index is None": f"{call})",
        when: f"{call}, ignore_index={{ignore_index}})",
    }


# These ops count no index from the end.
_FROM_THE_FRONT = (
    "torch.where({integers(indices)} < 0, {indices} + {x.shape[axis]}, {indices}).long()"
)
_WRITTEN = (
    "({axis}, " + _FROM_THE_FRONT + ".flatten(),"
    " {updates}.reshape({slices(x.shape, axis, indices.shape, updates.shape)}))"
)
_BATCH_NORM = "F.batch_norm({x}, STATISTICS, {weight}, {bias}, {training}, {momentum}, {eps})"
# It changes the running statistics in place, and refuses those that require a gradient.
_COPIES = "{running_mean}.detach().clone(), {running_var}.detach().clone()"

_JVP = """
def jvp(function, primals, tangents):
    with torch.autograd.forward_ad.dual_level():
        duals = map(torch.autograd.forward_ad.make_dual, primals, tangents)
        y, tangent = torch.autograd.forward_ad.unpack_dual(function(*duals))
    return y, torch.zeros_like(y) if tangent is None else tangent
"""

TABLE = Table(
    imports={"torch": "import torch", "F": "import torch.nn.functional as F", "jvp": _JVP},
    jvp="jvp",
    tensor="torch.tensor({elements}, dtype=torch.{dtype}{device}).reshape({shape})",
    tracked=".requires_grad_()",
    compilers={"compile": "@torch.compile"},
    forced="{x}.cpu()",
    words="{x}.clone().view(torch.uint{bits}).cpu().numpy()",
    rows={
        **OPERATORS,
        **METHODS,
        **{op: f"{{x}}.{op}()" for op in ("expm1", "log1p", "erfc")},
        "maximum": _on_tensors("torch.maximum({a}, {b})"),
        "minimum": _on_tensors("torch.minimum({a}, {b})"),
        "logaddexp": _on_tensors("torch.logaddexp({a}, {b})"),
        "clamp": {
            "not (is_tensor(low) or is_tensor(high))": "torch.clamp({x}, {low}, {high})",
            **_on_tensors("torch.clamp({x}, {low}, {high})", "x low high"),
        },
        "where": {
            "is_literal(a) and is_literal(b)": "torch.where({mask},"
            " {mask}.new_tensor({a}, dtype=torch.float64), {b})",
            OTHERWISE: "torch.where({mask}, {a}, {b})",
        },
        "gelu": {
            "approximate == 'tanh'": 'F.gelu({x}, approximate="tanh")',
            OTHERWISE: "F.gelu({x})",
        },
        "leaky_relu": "F.leaky_relu({x}, {slope})",
        # Above its threshold it gives x itself, which float64 can tell from the truth at 20.
        "softplus": {
            "format_of(x) == 'float64'": "F.softplus({x}, threshold=40)",
            OTHERWISE: "F.softplus({x})",
        },
        "silu": "F.silu({x})",
        "cast": "{x}.to(torch.{dtype.name})",
        "max_along": "{x}.max({axis}).values",
        "min_along": "{x}.min({axis}).values",
        "argmax_along": "{x}.argmax({axis})",
        "argmin_along": "{x}.argmin({axis})",
        "sort": "{x}.sort(dim={axis}, stable=True).values",
        "argsort": "{x}.argsort(dim={axis}, stable=True)",
        "norm_along": "torch.linalg.vector_norm({x}, dim={axis})",
        "sum_to_size": "{x}.sum_to_size({shape})",
        "reduce_to": "{x}.sum_to_size({shape}).unsqueeze(0).sum(0)",
        "broadcast_to": "{x}.broadcast_to({shape})",
        "concat": "torch.cat({parts}, {axis})",
        "narrow": "{x}.narrow({axis}, {start}, {length})",
        "pad": "F.pad({x}, {sum(pad_widths(x.shape, axis, start, extent)[::-1], ())})",
        "unfold": "{x}.unfold({axis}, {window_span(size, dilation)}, {stride})[..., ::{dilation}]"
        ".movedim(-1, {axis + 1})",
        "fold": "{x}.new_zeros({folded(x.shape, axis, extent)}).index_add({axis}, "
        + _index("window_indices(extent, size, stride, dilation)")
        + ", {x}.reshape({merged(x.shape, axis)}))",
        "gather": "{x}.index_select({axis}, " + _index("indices") + ")",
        "scatter": "{x}.new_zeros({replace_axis(x.shape, axis, extent)}).index_add({axis}, "
        + _index("indices")
        + ", {x})",
        "take": "{x}.index_select({axis}, " + _FROM_THE_FRONT + ".flatten())"
        ".reshape({replace_axis(x.shape, axis, *indices.shape)})",
        "take_along": "{x}.take_along_dim({integers(indices)}.long(), {axis})",
        "add_at": "{x}.index_add" + _WRITTEN,
        "put_at": "{x}.index_copy" + _WRITTEN,
        "linear": "F.linear({x}, {weight}, {bias})",
        "max_pool": _on_images("F.max_pool2d({x}, {size}, {stride}, {padding}, {dilation})"),
        "avg_pool": _on_images("F.avg_pool2d({x}, {size}, {stride}, {padding})"),
        "conv1d": _convolution("conv1d"),
        "conv2d": _convolution("conv2d"),
        "conv_transpose2d": _convolution("conv_transpose2d", ", output_padding={output_padding}"),
        "layer_norm": "F.layer_norm({x}, {x.shape[-1:]}, {weight}, {bias}, eps={eps})",
        "rms_norm": "F.rms_norm({x}, {x.shape[-1:]}, {weight}, eps={eps})",
        "group_norm": _on_images("F.group_norm({x}, {num_groups}, {weight}, {bias}, {eps})"),
        "batch_norm": {
            "running_mean is None or running_var is None": _BATCH_NORM.replace(
                "STATISTICS", "{running_mean}, {running_var}"
            ),
            OTHERWISE: _BATCH_NORM.replace("STATISTICS", _COPIES),
        },
        "running_statistics": {
            "is_empty(x)": declined("the statistics of no values"),
            OTHERWISE: "(F.batch_norm({x}.detach(), *(both := [" + _COPIES + "]),"
            " training=True, momentum={momentum}), torch.stack(both))[1]",
        },
        "attention": {
            **MASK_AND_CAUSAL,
            OTHERWISE: "F.scaled_dot_product_attention({q}, {k}, {v}, {mask},"
            " is_causal={causal}, scale={scale})",
        },
        "cross_entropy": _cross_entropy(_index("targets"), "labels is None")
        | _cross_entropy("{integers(labels)}.long()", OTHERWISE),
        "grad": "torch.autograd.grad({y}, {x}, {cotangent}, retain_graph=True,"
        " create_graph={again}, materialize_grads=True)[0]",
    },
)


def formats_on(device_type: str) -> list[str]:
    every = [*DTYPES, "float8_e4m3fnuz", "float8_e5m2fnuz"]
    return [x for x in every if device_type != "mps" or not x.startswith(("float8", "float64"))]


def tf32_switches(device_type: str) -> tuple[list[str], str]:
    """The ops that may use TF32 on such a device now, and what says so."""
    import torch

    convolutions = having(Convolves)
    governed = ([op for op in MULTIPLYING if op not in convolutions], convolutions)
    declared, said = list[str](), []
    for ops, paths in zip(governed, _SWITCHES.get(device_type, ()), strict=False):
        for path in paths:
            with suppress(AttributeError):
                value = attrgetter(path)(torch.backends)
                declared += ops if value in ("tf32", True) else ()
                said.append(f"torch.backends.{path} = {value}")
                break
    return declared, ", ".join(said)


class TorchAdapter(Adapter):
    _not_offered = _NOT_OFFERED

    def __init__(self, name: str, device: str, *, compiles: bool = False) -> None:
        import torch

        try:
            place = torch.device(device)
            torch.zeros(1, device=place).cpu()
        except Exception as error:
            raise BadRequest(f"torch cannot use the device {device!r}: {error}") from None
        tf32, switches = tf32_switches(place.type)
        super().__init__(
            name,
            dtypes=formats_on(place.type),
            ops=TABLE.kernels(),
            from_numpy=lambda array: to_torch(array).to(place),
            to_numpy=lambda x: to_array(array_words(x)),
            track=torch.Tensor.requires_grad_,
            jvp=None if compiles else TABLE.defined(TABLE.jvp),
            version=torch.__version__,
            device=torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
            compiles=compiles,
            # Elsewhere a wrong index ends the process, or spoils the device for later cases.
            checks_indices=place.type == "cpu" and not compiles,
            tf32=tf32,
            switches=switches,
        )
        self._autograd = self._ops["grad"]

    def _forward(self, step: Step, *operands: Any) -> Any:
        return _distinct(super()._forward(step, *operands), operands)

    def _tangent(self, program: Program, values: Values, step: Step, *operands: Any) -> Any:
        return _distinct(super()._tangent(program, values, step, *operands), operands)

    def _gradient(self, program: Program, values: Values, step: Step, *operands: Any) -> Any:
        y, _, x = operands
        if self._ops["grad"] is not self._autograd:
            return self._forward(step, *operands)
        if not (y.requires_grad and x.requires_grad):
            return x.new_zeros(x.shape)
        # Users ask for a graph only when they need one, and asking changes which kernels run.
        return _distinct(self._autograd(*operands, step.out in program.differentiated), operands)


def _distinct(result: Any, operands: tuple[Any, ...]) -> Any:
    """torch may hand back an operand itself, but `grad` must be able to tell two names apart."""
    return result.view_as(result) if any(result is x for x in operands) else result


class CompiledTorchAdapter(TorchAdapter):
    """Compiles a program's forward steps as one function, and then calls autograd on it."""

    def __init__(self) -> None:
        import torch

        super().__init__("torch:compile", "cpu", compiles=True)
        # The rows share their globals, which Dynamo would otherwise seek in the module so named.
        del self._autograd.__globals__["__name__"]
        self._compiled: dict[tuple[object, ...], Callable[[Values], Values]] = {}
        # The first compilation takes far longer than any other, and should not count as a hang.
        if not torch.compile(lambda x: x + torch.compiler.is_compiling())(torch.zeros(1)):
            raise BadRequest("torch.compile is switched off, as by TORCHDYNAMO_DISABLE")

    def _evaluate(self, program: Program, inputs: Values) -> Values:
        from torch._dynamo.exc import Unsupported

        gradients = [step for step in program.steps if step.op == "grad"]
        forward = [step for step in program.steps if step.op != "grad"]
        used = {name for step in forward for name in step.names}
        used |= {step.names[0] for step in gradients}
        if any(step.out in used or step.names[2] not in inputs for step in gradients):
            raise NotImplementedError("torch.compile gives first derivatives, of its inputs only")
        key = (structure(program), *(self._ops[step.op] for step in forward))
        if key not in self._compiled:
            wanted = {*program.outputs, *(name for step in gradients for name in step.names)}
            self._compiled[key] = self._compile(program, forward, wanted)
        try:
            computed = self._compiled[key](inputs)
        except Unsupported:
            self._run(program, forward, inputs)  # if a row raised, Dynamo hid what
            raise
        return self._run(program, gradients, inputs | computed)

    def _compile(
        self, program: Program, steps: list[Step], wanted: set[str]
    ) -> Callable[[Values], Values]:
        import torch

        # Plain data, because Dynamo cannot trace the walk over a program.
        calls = []
        for step in steps:
            args, named = self._arguments(step, with_whole_literals(program, step, step.args))
            calls.append((step.out, self._ops[step.op], args, named, step.declaration.given))
        returned = [step.out for step in steps if step.out in wanted]

        def function(inputs: Values) -> Values:
            values = dict(inputs)
            for out, kernel, args, named, given in calls:
                operands = [values[x] if isinstance(x, str) else x for x in args]
                options = {x: values[named[x]] for x in given if isinstance(named[x], str)}
                values[out] = kernel(*operands, **{**named, **options})
            return {name: values[name] for name in returned}

        # Dynamo keeps a few compilations for each code object, so each program gets its own.
        own = FunctionType(function.__code__.replace(), globals(), closure=function.__closure__)
        compiled: Callable[[Values], Values] = torch.compile(own, fullgraph=True, dynamic=False)
        return compiled


def torch_adapter(variant: str) -> Adapter:
    if variant == "compile":
        return CompiledTorchAdapter()
    return TorchAdapter(f"torch:{variant}" if variant else "torch", variant or "cpu")
