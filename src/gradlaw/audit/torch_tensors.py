"""torch's tensors as numpy's arrays and back, with their strides, and unseen by any mode."""

from typing import Any

import numpy as np
import torch
from torch.utils._mode_utils import no_dispatch

from gradlaw.audit.memory import span_of
from gradlaw.fast.arrays import NUMPY_TYPES, Array, bits_of
from gradlaw.formulas.scene import NoFormula
from gradlaw.spec.formats import DTYPES, Format, int32

_NARROW_INTEGERS = ("uint8", "int8", "int16")
_TYPES = {getattr(torch, name): NUMPY_TYPES[dtype] for name, dtype in DTYPES.items()}
_TYPES |= {getattr(torch, name): np.dtype(name) for name in _NARROW_INTEGERS}
_TORCH_TYPES = {numpy_type: dtype for dtype, numpy_type in _TYPES.items()}


def format_of(dtype: Any) -> Format:
    if dtype not in _TYPES:
        raise NoFormula(f"{dtype} is none of the formats")
    return DTYPES.get(_TYPES[dtype].name, int32)


class _Memory:
    """`Tensor.numpy` would forbid the tensor ever to be resized."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, size = tensor, tensor.element_size()
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": np.dtype(f"u{size}").str,
            "shape": tuple(tensor.shape),
            "strides": tuple(step * size for step in tensor.stride()),
        }


def require_readable(tensor: Any) -> None:
    format_of(tensor.dtype)
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise NoFormula("a sparse, nested or opaque tensor")
    if tensor.is_neg() or tensor._is_zerotensor():
        raise NoFormula("a tensor whose sign or zeros are not stored")


def fetched(tensor: Any) -> Any:
    """A copy on the CPU, in the same layout."""
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    with no_dispatch():
        span = tensor.detach().as_strided((reach + 1,), (1,)).to("cpu", copy=True)
        return span.as_strided(tensor.shape, tensor.stride())


def array_of(tensor: Any) -> Array:
    """On the CPU it shares the tensor's memory."""
    dtype = _TYPES[tensor.dtype]
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    return np.asarray(_Memory(tensor if tensor.is_cpu else fetched(tensor))).view(dtype)


def tensor_of(array: Array, device: Any) -> Any:
    words = bits_of(span_of(array)).view(f"i{array.itemsize}")
    with no_dispatch():
        span = torch.from_numpy(words).view(_TORCH_TYPES[array.dtype]).to(device)
        return span.as_strided(array.shape, [step // array.itemsize for step in array.strides])
