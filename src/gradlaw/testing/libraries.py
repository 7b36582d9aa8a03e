"""Runs a user's kernel, and its backward pass, in the library that it is written for."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gradlaw.engine.conversions import array_words, is_array, to_torch
from gradlaw.fast.arrays import Array, to_array
from gradlaw.spec.errors import BadRequest, brief, several, unknown
from gradlaw.spec.words import Words

LIBRARIES = ("torch", "jax", "numpy")


class Given(NamedTuple):
    """What a kernel gave."""

    result: Words
    gradients: list[Words]
    operands: list[Words]
    """As they are afterwards."""


class NoTensor(Exception):
    pass


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    library: str
    device: str = "cpu"
    backward: Callable[..., Any] | None = None

    def array(self, words: Words, *, transposed: bool = False) -> Any:
        """`transposed` lays the same elements out in column-major order."""
        array: Array = to_array(words).copy(order="F" if transposed else "C")
        if self.library == "torch":
            return to_torch(array).to(self.device)
        if self.library == "numpy":
            return array
        converted = import_module("jax.numpy").asarray(array)
        if converted.dtype != array.dtype:
            raise BadRequest('JAX has no float64 until jax.config.update("jax_enable_x64", True)')
        return converted

    def run(
        self, operands: Sequence[Words], cotangent: Words, wanted: Sequence[int], *, strided: bool
    ) -> Given:
        """`wanted` are the operands whose gradients are asked for."""
        xs = [self.array(x, transposed=strided) for x in operands]
        g = self.array(cotangent, transposed=strided)
        if strided and self.library == "torch" and len(set(cotangent.unpack())) == 1:
            g = g.reshape(-1)[0].clone().expand(g.shape)  # as the gradient of a sum arrives
        with np.errstate(all="ignore"):
            if self.backward or not wanted:
                y = _tensor(self.function(*xs))
                gradients = self._by_hand(xs, g, wanted) if wanted else []
            elif self.library == "torch":
                y, gradients = self._by_autograd(xs, g, wanted)
            else:
                y, gradients = self._by_vjp(xs, g, wanted)
        found = [array_words(_tensor(x)) for x in (y, *gradients)]
        return Given(found[0], found[1:], list(map(array_words, xs)))

    def _by_hand(self, xs: list[Any], g: Any, wanted: Sequence[int]) -> list[Any]:
        assert self.backward is not None
        gradients = self.backward(g, *xs)
        gradients = gradients if isinstance(gradients, list | tuple) else [gradients]
        if len(gradients) != len(xs):
            given, wanted_for = several(len(gradients), "gradient"), several(len(xs), "operand")
            raise NoTensor(f"backward gave {given} for {wanted_for}")
        return [gradients[index] for index in wanted]

    def _by_autograd(self, xs: list[Any], g: Any, wanted: Sequence[int]) -> tuple[Any, list[Any]]:
        torch = import_module("torch")
        with torch.enable_grad():
            leaves = [xs[index].requires_grad_() for index in wanted]
            y = _tensor(self.function(*xs))
            if (y.dtype, y.shape) != (g.dtype, g.shape):  # the judge will say so
                return y, leaves
            if not y.requires_grad:
                raise NoTensor("its result has no gradient; gradients=False checks values alone")
            return y, list(torch.autograd.grad(y, leaves, g, materialize_grads=True))

    def _by_vjp(self, xs: list[Any], g: Any, wanted: Sequence[int]) -> tuple[Any, list[Any]]:
        def of_wanted(*leaves: Any) -> Any:
            given = dict(zip(wanted, leaves, strict=True))
            return _tensor(self.function(*(given.get(at, x) for at, x in enumerate(xs))))

        leaves = [xs[index] for index in wanted]
        y, pullback = import_module("jax").vjp(of_wanted, *leaves)
        return y, list(pullback(g)) if (y.dtype, y.shape) == (g.dtype, g.shape) else leaves


def _tensor(value: Any) -> Any:
    if not is_array(value):
        raise NoTensor(f"it must return one tensor, and returned {brief(value)}")
    return value


def _library_of(thing: object) -> str:
    owner = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return str(owner).partition(".")[0].replace("jaxlib", "jax")


def _named_by(function: Any) -> set[str]:
    """The libraries that a callable is made by, or that its code refers to."""
    if isinstance(function, partial):
        return _named_by(function.func)
    owner = getattr(function, "__self__", function)
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    things: list[object] = [function, *classes]
    with contextlib.suppress(TypeError, ValueError):
        names = inspect.getclosurevars(function)
        things += [*names.nonlocals.values(), *names.globals.values()]
    return set(map(_library_of, things)).intersection(LIBRARIES)


def _runs_in(kernel: Kernel, operands: Sequence[Words]) -> bool:
    """Whether it takes that library's arrays, and gives one back."""
    try:
        xs = list(map(kernel.array, operands))
        if kernel.library == "torch":  # numpy's functions refuse a tensor only if it is tracked
            xs = [x.requires_grad_() for x in xs]
        with np.errstate(all="ignore"):
            return _library_of(type(kernel.function(*xs))) == kernel.library
    except Exception:
        return False


def kernel_of(
    function: Any,
    library: str | None,
    device: str,
    backward: Callable[..., Any] | None,
    example: Sequence[Words],
) -> Kernel:
    if not callable(function):
        raise BadRequest(f"the kernel must be a function, not {brief(function)}")
    if library not in (None, *LIBRARIES):
        raise BadRequest(unknown("library", library, LIBRARIES))
    named = [library] if library else [x for x in LIBRARIES if x in _named_by(function)]
    if isinstance(function, type) and hasattr(function, "apply"):  # an autograd.Function
        function = function.apply
    if library or (len(named) == 1 and named != ["numpy"]):
        return Kernel(function, named[0], device, backward)
    loaded = [x for x in LIBRARIES if x in sys.modules]
    for name in dict.fromkeys([*named, *loaded]):
        if _runs_in(kernel := Kernel(function, name, device, backward), example):
            return kernel
    return Kernel(function, (named or loaded)[0], device, backward)  # the check shows its error
