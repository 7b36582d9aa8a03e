"""The `torch`, `torch:DEVICE` and `torch:compile` adapters: torch's own ops and autograd."""

import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from gradlaw.backends.adapter import Adapter, Kernel, Values, structure
from gradlaw.backends.spelling import (
    METHODS,
    OPERATORS,
    fold_by,
    pad_widths,
)
from gradlaw.engine.conversions import array_words
from gradlaw.fast.arrays import NUMPY_TYPES, Array, to_array
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import replace_axis, window_span

# How torch words its refusal of a format, or of a case that it documents as outside its range.
_NOT_OFFERED = re.compile(
    r"not implemented for|Promotion for Float8|pad should be at most half"
    r"|cannot be converted to type .* without overflow|does not currently support double backward"
)
_CROSSINGS = {
    numpy_type: (np.dtype(f"i{numpy_type.itemsize}"), getattr(torch, dtype.name))
    for dtype, numpy_type in NUMPY_TYPES.items()
}


def _index(x: Any, indices: Any) -> Any:
    return torch.tensor(indices, dtype=torch.int64, device=x.device)


def _scatter(x: Any, axis: int, indices: Any, extent: int) -> Any:
    return x.new_zeros(replace_axis(x.shape, axis, extent)).index_add(axis, _index(x, indices), x)


def _pad(x: Any, axis: int, start: int, extent: int) -> Any:
    widths = pad_widths(x.shape, axis, start, extent)
    return functional.pad(x, [width for pair in reversed(widths) for width in pair])


def _on_tensors(kernel: Kernel) -> Kernel:
    """torch.maximum and torch.minimum take no Python numbers."""
    return lambda a, b: kernel(
        b.new_tensor(a) if isinstance(a, float) else a,
        a.new_tensor(b) if isinstance(b, float) else b,
    )


def _on_images(kernel: Kernel) -> Kernel:
    """torch's image ops are documented for an empty batch, but for no other empty axis."""

    def guarded(x: Any, *weight: Any, **parameters: int) -> Any:
        if 0 in x.shape[1:] or any(0 in w.shape for w in weight):
            raise NotImplementedError("an image with an empty axis other than the batch")
        return kernel(x, *weight, **parameters)

    return guarded


_BY_NAME = ("abs", "sqrt", "exp", "log", "tanh", "sigmoid", "relu", "sum", "mean")
OPS: dict[str, Kernel] = {
    **OPERATORS,
    **METHODS,
    **{name: getattr(torch, name) for name in _BY_NAME},
    "maximum": _on_tensors(torch.maximum),
    "minimum": _on_tensors(torch.minimum),
    "cast": lambda x, dtype: x.to(getattr(torch, dtype.name)),
    "max_along": lambda x, axis: x.max(axis).values,
    "sum_to_size": lambda x, shape: x.sum_to_size(shape),
    "reduce_to": lambda x, shape: x.sum_to_size(shape).unsqueeze(0).sum(0),
    "broadcast_to": lambda x, shape: x.broadcast_to(shape),
    "concat": lambda *parts, axis: torch.cat(parts, axis),
    "narrow": lambda x, axis, start, length: x.narrow(axis, start, length),
    "pad": _pad,
    "unfold": lambda x, axis, size, stride, dilation: x.unfold(
        axis, window_span(size, dilation), stride
    )[..., ::dilation].movedim(-1, axis + 1),
    "fold": fold_by(_scatter),
    "gather": lambda x, axis, indices: x.index_select(axis, _index(x, indices)),
    "scatter": _scatter,
    "max_pool": _on_images(lambda x, size, **rest: functional.max_pool2d(x, size, **rest)),
    "avg_pool": _on_images(lambda x, size, stride: functional.avg_pool2d(x, size, stride)),
    "conv2d": _on_images(functional.conv2d),
    "layer_norm": lambda x, eps: functional.layer_norm(x, x.shape[-1:], eps=eps),
    "rms_norm": lambda x, eps: functional.rms_norm(x, x.shape[-1:], eps=eps),
    "cross_entropy": lambda x, targets: functional.cross_entropy(x, _index(x, targets)),
}


def _grad(y: Any, cotangent: Any, x: Any, *, create_graph: bool = True) -> Any:
    if not (y.requires_grad and x.requires_grad):
        return torch.zeros_like(x)
    return torch.autograd.grad(
        y, x, cotangent, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )[0]


class TorchAdapter(Adapter):
    def __init__(self, name: str, device: str, *, compiles: bool = False) -> None:
        def from_numpy(array: Array) -> Any:
            # torch takes no bfloat16 or float8 from numpy, so the words cross as integers.
            integers, floats = _CROSSINGS[array.dtype]
            return torch.from_numpy(array.view(integers)).view(floats).to(place)

        try:
            place = torch.device(device)
            torch.zeros(1, device=place).cpu()
        except Exception as error:
            raise BadRequest(f"torch cannot use the device {device!r}: {error}") from None
        super().__init__(
            name,
            dtypes=[dtype for dtype in FORMATS if (device, dtype) != ("mps", "float64")],
            ops=OPS | {"grad": _grad},
            from_numpy=from_numpy,
            to_numpy=lambda x: to_array(array_words(x)),
            track=torch.Tensor.requires_grad_,
            version=torch.__version__,
            device=torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
            compiles=compiles,
        )

    def _is_not_offered(self, error: Exception) -> bool:
        return super()._is_not_offered(error) or bool(_NOT_OFFERED.search(str(error)))

    def _forward(self, program: Program, step: Step, values: Values) -> Any:
        return _distinct(super()._forward(program, step, values), step, values)

    def _gradient(self, program: Program, step: Step, values: Values) -> Any:
        if self._ops["grad"] is not _grad:
            return self._forward(program, step, values)
        # Users ask for a graph only when they need one, and asking changes which kernels run.
        again = step.out in program.ancestors(s.names[0] for s in program.steps if s.op == "grad")
        gradient = _grad(*(values[name] for name in step.names), create_graph=again)
        return _distinct(gradient, step, values)


def _distinct(result: Any, step: Step, values: Values) -> Any:
    """torch may hand back an operand itself, but `grad` must be able to tell two names apart."""
    return result.view_as(result) if any(result is values[x] for x in step.names) else result


class CompiledTorchAdapter(TorchAdapter):
    """Compiles a program's forward steps as one function, and then calls autograd on it."""

    def __init__(self) -> None:
        super().__init__("torch:compile", "cpu", compiles=True)
        self._compiled: dict[tuple[object, ...], Callable[[Values], Values]] = {}
        # The first compilation takes far longer than any other, and should not count as a hang.
        torch.compile(lambda x: x + x)(torch.ones(2))

    def _evaluate(self, program: Program, inputs: Values) -> Values:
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
        return self._run(program, gradients, inputs | self._compiled[key](inputs))

    def _compile(self, steps: list[Step], wanted: set[str]) -> Callable[[Values], Values]:
        calls = [(step.out, step.args, self._bound(step)) for step in steps]
        returned = [step.out for step in steps if step.out in wanted]

        def function(inputs: Values) -> Values:
            values = dict(inputs)
            for out, args, kernel in calls:
                values[out] = kernel(*[values[a] if isinstance(a, str) else a for a in args])
            return {name: values[name] for name in returned}

        # Dynamo keeps a few compilations for each code object, so each program gets its own.
        own = FunctionType(function.__code__.replace(), globals(), closure=function.__closure__)
        compiled: Callable[[Values], Values] = torch.compile(own, fullgraph=True, dynamic=False)
        return compiled

    def _bound(self, step: Step) -> Kernel:
        kernel = self._ops[step.op]
        if step.op == "cast" and kernel is OPS["cast"]:  # Dynamo cannot trace a numpy dtype
            dtype = getattr(torch, step.params["dtype"].name)
            return lambda x: x.to(dtype)
        parameters = dict(step.params)
        return lambda *operands: kernel(*operands, **parameters)


def torch_adapter(variant: str) -> Adapter:
    if variant == "compile":
        return CompiledTorchAdapter()
    return TorchAdapter(f"torch:{variant}" if variant else "torch", variant or "cpu")
