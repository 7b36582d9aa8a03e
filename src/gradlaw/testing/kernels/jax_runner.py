"""How a JAX kernel is run. Its arrays have one layout, and cannot be written."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec.errors import BadRequest
from gradlaw.testing.kernels.references import cotangent_name, gradient_name
from gradlaw.testing.kernels.runners import Runner, Slot, Tensors


class JaxRunner(Runner):
    library = "jax"
    has_layouts = False

    def fill(
        self, slot: Slot, element: np.dtype[Any], *, has_gradient: bool, is_written: bool
    ) -> None:
        slot.tensor = jax.numpy.asarray(np.array(slot.place.view(slot.image)).view(element))
        if element == np.float64 and slot.tensor.dtype != element:
            raise BadRequest('JAX has no float64 until jax.config.update("jax_enable_x64", True)')

    def words_in(self, slot: Slot) -> Array:
        return slot.image

    def is_inside(self, tensor: Any, slot: Slot) -> bool:
        return False

    def differentiated(
        self, forward: Callable[[Tensors], Tensors], xs: Tensors, wanted: Sequence[str], order: int
    ) -> tuple[Tensors, Callable[[Tensors], Tensors]]:
        def pulled_back(function: Any, leaves: Tensors, cotangents: Tensors, level: int) -> Tensors:
            def followed(leaves: Tensors) -> Tensors:
                named = ((cotangent_name(x), y) for x, y in function(leaves).items())
                return {name: y for name, y in named if name in cotangents}

            ys, pullback = jax.vjp(followed, leaves)
            (found,) = pullback({name: cotangents[name] for name in ys})
            return {gradient_name(x, level): found[x] for x in wanted}

        def backward(cotangents: Tensors) -> Tensors:
            def first(leaves: Tensors) -> Tensors:
                return pulled_back(lambda leaves: forward(xs | leaves), leaves, cotangents, 1)

            leaves = {x: xs[x] for x in wanted}
            return first(leaves) | (pulled_back(first, leaves, cotangents, 2) if order == 2 else {})

        return forward(xs), backward
