"""How a torch kernel is run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from gradlaw.fast.arrays import Array
from gradlaw.testing.kernels import torch_memory
from gradlaw.testing.kernels.references import cotangent_name, gradient_name
from gradlaw.testing.kernels.runners import Manner, Runner, Slot, Tensors, Untracked


class TorchRunner(Runner):
    library = "torch"

    def fill(
        self, slot: Slot, element: np.dtype[Any], *, has_gradient: bool, is_written: bool
    ) -> None:
        with torch.inference_mode(False), torch.enable_grad():
            words = torch_memory.tensor_of(slot.image.view(element), self.device)
            if slot.memory is not None:
                slot.memory.copy_(words)
                return
            slot.memory, place = words, slot.place
            slot.tensor = words.as_strided(*place).detach()
            if has_gradient and is_written:  # autograd lets no leaf be changed
                slot.tensor.copy_(slot.tensor.clone().requires_grad_())
            elif has_gradient:
                slot.tensor.requires_grad_()

    def words_in(self, slot: Slot) -> Array:
        return torch_memory.words_of(slot.memory)

    def is_inside(self, tensor: Any, slot: Slot) -> bool:
        has_memory = torch.is_tensor(tensor) and not tensor._is_zerotensor()
        return bool(has_memory and tensor.untyped_storage().data_ptr() == slot.memory.data_ptr())

    @contextmanager
    def watching(self, manner: Manner) -> Iterator[Callable[[], str]]:
        is_on = manner.is_watched and not self.compiles
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch_memory.watching(is_on=is_on) as mode,
        ):
            yield mode.stray_write

    def differentiated(
        self, forward: Callable[[Tensors], Tensors], xs: Tensors, wanted: Sequence[str], order: int
    ) -> tuple[Tensors, Callable[[Tensors], Tensors]]:
        # An operand that is changed in place is then another node of the graph.
        edges = [torch.autograd.graph.get_gradient_edge(xs[x]) for x in wanted]
        results = forward(xs)

        def pulled_back(ys: Tensors, cotangents: Tensors, level: int) -> Tensors:
            ys = {name: y for name, y in ys.items() if cotangent_name(name) in cotangents}
            untracked = [name for name, y in ys.items() if not getattr(y, "requires_grad", False)]
            if untracked and level == 1:
                raise Untracked(*untracked)
            ys = {name: y for name, y in ys.items() if name not in untracked}
            self.sums_narrowly = torch_memory.sums_narrowly(list(ys.values()))
            given = [cotangents[cotangent_name(name)] for name in ys]
            options = {"create_graph": level < order, "allow_unused": True}
            found = (
                torch.autograd.grad(list(ys.values()), edges, given, **options)
                if ys
                else [None] * len(edges)
            )
            return {
                gradient_name(x, level): torch.zeros_like(xs[x]) if each is None else each
                for x, each in zip(wanted, found, strict=True)
            }

        def backward(cotangents: Tensors) -> Tensors:
            first = pulled_back(results, cotangents, 1)
            return first | (pulled_back(first, cotangents, 2) if order == 2 else {})

        return results, backward
