"""torch's side of a distrusted call: guarded operands, and guarded fresh memory."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gradlaw.audit import torch_tensors
from gradlaw.fast.arrays import Array
from gradlaw.formulas.scene import NoFormula
from gradlaw.testing.kernels.memory import GUARD, Placing, guard_word

_MAKERS = {
    f"aten.{name}"
    for name in ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
} | {"aten.zeros", "aten.zeros_like", "aten.new_zeros"}
_MOST_RECOMPILATIONS = 256
# torch's own kernels for these keep a 16-bit gradient's partial sums in the format.
_SUMMING_NARROWLY = ("NativeLayerNorm", "NativeGroupNorm", "Convolution", "Embedding", "Index")


def tensor_of(x: Array, device: str = "cpu") -> Any:
    """A contiguous copy, in torch's own memory."""
    return torch_tensors.tensor_of(np.array(x, order="C"), device).clone()


def words_of(memory: Any) -> Array:
    signed = getattr(torch, f"int{8 * memory.element_size()}")
    return np.asarray(memory.detach().view(signed).cpu().numpy().view(f"u{signed.itemsize}"))


def eagerly() -> AbstractContextManager[Any]:
    """Under a dispatch mode, torch.compile would give a function up for good."""
    is_loaded = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_loaded else nullcontext()


def always_compiling() -> AbstractContextManager[Any]:
    """Past its limit, torch.compile runs the function eagerly, and that would be judged."""
    if not (dynamo := sys.modules.get("torch._dynamo")):
        return nullcontext()
    found: AbstractContextManager[Any] = dynamo.config.patch(cache_size_limit=_MOST_RECOMPILATIONS)
    return found


def sums_narrowly(results: Sequence[Any]) -> bool:
    """Whether the backward pass is all torch's own, and runs one of its kernels that do."""
    nodes, seen = [x.grad_fn for x in results], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [each for each, _ in node.next_functions]
    is_custom = any(isinstance(x, torch.autograd.function.BackwardCFunction) for x in seen)
    return not is_custom and any(x.name().startswith(_SUMMING_NARROWLY) for x in seen)


class FreshMemory(TorchDispatchMode):  # type: ignore[misc]
    """What a kernel allocates ends in guard words, and is NaN unless it asked for zeros.

    None come before it, since code may count on a fresh tensor to start its storage.
    """

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.made: list[tuple[Any, Placing, int]] = []

    def __torch_dispatch__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        x, name = func(*args, **kwargs or {}), str(func).rpartition(".")[0]
        if name not in _MAKERS or "out" in (kwargs or ()) or x.is_meta or not x.numel():
            return x
        try:
            torch_tensors.require_readable(x)
        except NoFormula:
            return x
        element = torch_tensors.array_of(x.new_empty(0)).dtype
        place, word = Placing(tuple(x.shape), x.stride(), 0), guard_word(element, 2)
        image = np.full(place.size, word, f"u{element.itemsize}").view(element)
        memory = tensor_of(image, x.device)
        self.made.append((memory, place, word))
        guarded = x.new_empty(0).set_(memory.untyped_storage(), place.offset, *place[:2])
        return guarded.zero_() if "zeros" in name else guarded

    def stray_write(self) -> str:
        for memory, place, word in self.made:
            if (words_of(memory)[-GUARD:] != word).any():
                shape = list(place.shape)
                return f"It wrote past the end of a tensor of shape {shape} that it allocated."
        return ""


@contextmanager
def watching(*, is_on: bool) -> Iterator[FreshMemory]:
    mode = FreshMemory()
    with (
        always_compiling(),
        eagerly() if is_on else nullcontext(),
        mode if is_on else nullcontext(),
    ):
        yield mode
