"""The `torch`, `torch:DEVICE` and `torch:compile` adapters: torch's own ops and autograd."""

import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

from gradlaw.backends.adapter import Adapter, Values, structure
from gradlaw.backends.libraries.table import METHODS, OPERATORS, OTHERWISE, Row, Table
from gradlaw.engine.conversions import array_words, to_torch
from gradlaw.fast.arrays import to_array
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.program import Program, Step

# How torch words its refusal of a format, or of a case that it documents as outside its range.
_NOT_OFFERED = re.compile(
    r"not implemented for|Promotion for Float8|pad should be .* half"
    r"|cannot be converted to type .* without overflow|does not currently support double backward"
)


def _index(indices: str) -> str:
    return f"{{x}}.new_tensor({{{indices}}}, dtype=torch.long)"


def _on_tensors(function: str) -> Row:
    """torch.maximum and torch.minimum take no Python numbers."""
    return {
        "isinstance(a, float)": function + "({b}.new_tensor({a}), {b})",
        "isinstance(b, float)": function + "({a}, {a}.new_tensor({b}))",
        OTHERWISE: function + "({a}, {b})",
    }


def _on_images(row: str, extents: str = "x.shape[1:]") -> Row:
    """torch's image ops are documented for an empty batch, but for no other empty axis."""
    declined = '{not_offered("an image with an empty axis other than the batch")}'
    return {f"0 in {extents}": declined, OTHERWISE: row}


TABLE = Table(
    imports={"torch": "import torch", "F": "import torch.nn.functional as F"},
    tensor="torch.tensor({elements}, dtype=torch.{dtype}{device}).reshape({shape})",
    tracked=".requires_grad_()",
    compilers={"compile": "@torch.compile"},
    words="{x}.clone().view(torch.uint{bits}).cpu().numpy()",
    rows={
        **OPERATORS,
        **METHODS,
        **{op: f"{{x}}.{op}()" for op in ("expm1", "log1p", "erfc")},
        "maximum": _on_tensors("torch.maximum"),
        "minimum": _on_tensors("torch.minimum"),
        "silu": "F.silu({x})",
        "cast": "{x}.to(torch.{dtype.name})",
        "max_along": "{x}.max({axis}).values",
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
        "max_pool": _on_images("F.max_pool2d({x}, {size}, {stride}, {padding}, {dilation})"),
        "avg_pool": _on_images("F.avg_pool2d({x}, {size}, {stride})"),
        "conv2d": _on_images(
            "F.conv2d({x}, {weight}, stride={stride}, padding={padding}, dilation={dilation})",
            "(*x.shape[1:], *weight.shape)",
        ),
        "layer_norm": "F.layer_norm({x}, {x.shape[-1:]}, eps={eps})",
        "rms_norm": "F.rms_norm({x}, {x.shape[-1:]}, eps={eps})",
        "cross_entropy": "F.cross_entropy({x}, " + _index("targets") + ")",
        "grad": "torch.autograd.grad({y}, {x}, {cotangent}, retain_graph=True,"
        " create_graph={again}, materialize_grads=True)[0]",
    },
)


class TorchAdapter(Adapter):
    def __init__(self, name: str, device: str, *, compiles: bool = False) -> None:
        import torch

        try:
            place = torch.device(device)
            torch.zeros(1, device=place).cpu()
        except Exception as error:
            raise BadRequest(f"torch cannot use the device {device!r}: {error}") from None
        super().__init__(
            name,
            dtypes=[dtype for dtype in FORMATS if (device, dtype) != ("mps", "float64")],
            ops=TABLE.kernels(),
            from_numpy=lambda array: to_torch(array).to(place),
            to_numpy=lambda x: to_array(array_words(x)),
            track=torch.Tensor.requires_grad_,
            version=torch.__version__,
            device=torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
            compiles=compiles,
        )
        self._autograd = self._ops["grad"]

    def _is_not_offered(self, error: Exception) -> bool:
        return super()._is_not_offered(error) or bool(_NOT_OFFERED.search(str(error)))

    def _forward(self, step: Step, *operands: Any) -> Any:
        return _distinct(super()._forward(step, *operands), operands)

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
            self._compiled[key] = self._compile(forward, wanted)
        try:
            computed = self._compiled[key](inputs)
        except Unsupported:
            self._run(program, forward, inputs)  # if a row raised, Dynamo hid what
            raise
        return self._run(program, gradients, inputs | computed)

    def _compile(self, steps: list[Step], wanted: set[str]) -> Callable[[Values], Values]:
        import torch

        # Plain data, because Dynamo cannot trace the walk over a program.
        calls = [(step.out, step.args, self._ops[step.op], dict(step.params)) for step in steps]
        returned = [step.out for step in steps if step.out in wanted]

        def function(inputs: Values) -> Values:
            values = dict(inputs)
            for out, args, kernel, parameters in calls:
                operands = [values[x] if isinstance(x, str) else x for x in args]
                values[out] = kernel(*operands, **parameters)
            return {name: values[name] for name in returned}

        # Dynamo keeps a few compilations for each code object, so each program gets its own.
        own = FunctionType(function.__code__.replace(), globals(), closure=function.__closure__)
        compiled: Callable[[Values], Values] = torch.compile(own, fullgraph=True, dynamic=False)
        return compiled


def torch_adapter(variant: str) -> Adapter:
    if variant == "compile":
        return CompiledTorchAdapter()
    return TorchAdapter(f"torch:{variant}" if variant else "torch", variant or "cpu")
