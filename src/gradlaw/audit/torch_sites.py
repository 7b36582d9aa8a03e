"""Follows a torch run through its modules, its backward passes and its optimizers."""

import sys
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers

from gradlaw.audit.calls import BACKWARD, FORWARD, OPTIMIZER, Site
from gradlaw.engine.tracer import fresh


class _Stack(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []


def _address(tensor: Any) -> int | None:
    return tensor.data_ptr() if tensor.layout is torch.strided and not tensor.is_nested else None


def _outermost(module: Any) -> Any:
    """`generate` calls a model's parts, and `model.forward` passes no hook. So callers count."""
    frame: FrameType | None = sys._getframe()
    while frame:
        caller = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames[:1] else None
        if isinstance(caller, torch.nn.Module) and any(x is module for x in caller.modules()):
            module = caller
        frame = frame.f_back
    return module


class Sites:
    def __init__(self) -> None:
        self.step = 1
        self._names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._stack = _Stack()
        # Autograd numbers its nodes as it makes them, so a number tells in which module that was.
        self._numbers, self._makers = [0], [""]
        self._optimizer: Any = None
        self._has_optimizer = self._has_gradients = False
        self._roots_of_the_step: set[int] = set()
        self._parameters: dict[int | None, str] = {}
        self._owners: dict[int | None, str] = {}
        self._states = self._known_modules = -1

    @contextmanager
    def following(self) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(modules.register_module_forward_pre_hook(self._enter))
            hooks.enter_context(modules.register_module_forward_hook(self._leave, always_call=True))
            hooks.enter_context(optimizers.register_optimizer_step_pre_hook(self._begin_update))
            hooks.enter_context(optimizers.register_optimizer_step_post_hook(self._end_update))
            yield

    def _name(self, root: Any) -> None:
        """A second model's names get its class in front, if they would clash with the first's."""
        found = {x: name.replace("_orig_mod.", "") for name, x in root.named_modules()}
        taken = {name for x, name in self._names.items() if name and x not in found}
        prefix = self._names.get(root, "")
        if root not in self._names and (self._stack.names or not taken.isdisjoint(found.values())):
            prefix = ".".join(filter(None, [*self._stack.names[-1:], type(root).__name__]))
            prefix = fresh(prefix, taken.__contains__)
        self._names.update({x: f"{prefix}.{name}".strip(".") for x, name in found.items()})
        self._states = -1

    def _enter(self, module: Any, arguments: object) -> None:
        if module not in self._names:
            root = _outermost(module)
            # A loss or a wrapper that a module calls, and does not hold, is part of that module.
            if not self._stack.names or next(root.children(), None) is not None:
                self._name(root)
        if not self._stack.names and torch._C._current_autograd_node() is None:
            self._has_gradients = False
            if id(module) in self._roots_of_the_step and not (
                self._has_optimizer or torch.is_grad_enabled()
            ):
                self._next_step()
            self._roots_of_the_step.add(id(module))
        self._stack.names.append(self._names.get(module, (["", *self._stack.names])[-1]))
        self._mark()

    def _leave(self, module: Any, arguments: object, result: object) -> None:
        del self._stack.names[-1:]
        self._mark()

    def _mark(self) -> None:
        number, name = torch._C._autograd._get_sequence_nr(), (["", *self._stack.names])[-1]
        if number == self._numbers[-1]:
            self._makers[-1] = name
        elif number > self._numbers[-1]:  # another thread counts its own nodes
            self._numbers.append(number)
            self._makers.append(name)

    def _begin_update(self, optimizer: Any, *arguments: object) -> None:
        self._optimizer, self._has_optimizer, self._states = optimizer, True, -1

    def _end_update(self, optimizer: Any, *arguments: object) -> None:
        if self._optimizer is not None:  # one optimizer may wrap another
            self._optimizer = None
            self._next_step()

    def _next_step(self) -> None:
        self.step += bool(self._roots_of_the_step) or not self._names
        self._roots_of_the_step.clear()

    def site(self, tensors: Iterable[Any]) -> Site:
        names, node = self._stack.names, torch._C._current_autograd_node()
        if node is not None:
            self._has_gradients, self._states = True, -1
            return Site(names[-1] if names else self._maker_of(node), BACKWARD, self.step)
        is_updating = self._optimizer is not None or (
            self._has_gradients and not torch.is_grad_enabled()
        )
        if names or not is_updating:
            return Site(names[-1] if names else "", FORWARD, self.step)
        self._find_owners()
        owners = (self._owners.get(_address(x), "") for x in tensors)
        return Site("", OPTIMIZER, self.step, next(filter(None, owners), ""))

    def _maker_of(self, node: Any) -> str:
        if (leaf := getattr(node, "variable", None)) is not None:
            return self.parameter_at(leaf).rpartition(".")[0]
        return self._makers[bisect_right(self._numbers, node._sequence_nr()) - 1]

    def _named_parameters(self) -> Iterator[tuple[Any, str]]:
        for module, name in reversed(list(self._names.items())):
            for own, parameter in module._parameters.items():
                if parameter is not None and not torch.nn.parameter.is_lazy(parameter):
                    yield parameter, f"{name}.{own}".lstrip(".")

    def parameter_at(self, tensor: Any) -> str:
        """The name of the parameter whose memory starts where the tensor's does."""
        if self._known_modules != len(self._names):
            self._parameters = {_address(x): name for x, name in self._named_parameters()}
            self._known_modules = len(self._names)
        return self._parameters.get(_address(tensor), "")

    def _find_owners(self) -> None:
        """An optimizer makes its state as it goes."""
        state = self._optimizer.state if self._optimizer is not None else {}
        if self._states == (count := sum(map(len, state.values()))):
            return
        self._states, self._owners = count, {}
        for parameter, name in self._named_parameters():
            kept = state[parameter].values() if parameter in state else ()
            for x in (parameter, parameter.grad if parameter.is_leaf else None, *kept):
                self._owners |= {_address(x): name} if isinstance(x, torch.Tensor) else {}
        self._owners.pop(None, None)

    def inherit(self, made: Iterable[Any], like: Any, site: Site) -> None:
        """A temporary of a parameter's own shape is that parameter's too."""
        for x in made:
            self._owners[_address(x)] = (
                site.parameter if like is not None and x.shape == like.shape else ""
            )
