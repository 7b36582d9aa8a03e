"""The arguments of a user's call, with their tensors set apart."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from gradlaw.engine.conversions import is_array
from gradlaw.engine.tracer import fresh, parameter_names


def is_tensor(value: object) -> bool:
    return is_array(value) and not isinstance(value, np.generic)


def is_module(function: object) -> bool:
    return "torch" in sys.modules and isinstance(function, sys.modules["torch"].nn.Module)


def _members(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(inner, f"{name}.{key}")
    else:
        yield name, value


def _rebuilt(value: Any, tensors: Iterator[Any]) -> Any:
    if not any(is_tensor(x) for _, x in _members(value, "")):
        return value
    if isinstance(value, dict):
        return {key: _rebuilt(inner, tensors) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(_rebuilt(inner, tensors) for inner in value)
    return next(tensors)


def _parameters(function: Any) -> dict[str, str]:
    """A module's own name for each, by the name that it has when it is not compiled."""
    named = function.named_parameters() if is_module(function) else ()
    return {name.replace("_orig_mod.", ""): name for name, _ in named}


class Arguments:
    """If both functions are modules with the same parameters, those are operands too."""

    def __init__(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], reference: Any, kernel: Any
    ) -> None:
        self.args, self.kwargs = tuple(args), dict(kwargs)
        names = parameter_names(reference.forward if is_module(reference) else reference)
        self.positional = [name for name, _ in zip(names, args, strict=False)]
        named = [*zip(self.positional, args, strict=True), *kwargs.items()]
        members = [each for name, value in named for each in _members(value, name)]
        self.numbers = {x for _, x in members if type(x) is int}
        own = _parameters(reference)
        self.parameters = list(own) if own.keys() == _parameters(kernel).keys() else []
        members += [(name, reference.get_parameter(own[name])) for name in self.parameters]
        self.tensors: dict[str, Any] = {}
        for name, x in members:
            if is_tensor(x):
                self.tensors[fresh(name, self.tensors.__contains__)] = x

    def filled(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        found: tuple[tuple[Any, ...], dict[str, Any]] = _rebuilt(
            (self.args, self.kwargs), iter(tensors)
        )
        return found

    def called(self, function: Callable[..., Any], tensors: Sequence[Any]) -> Any:
        args, kwargs = self.filled(tensors)
        if not self.parameters:
            return function(*args, **kwargs)
        own = map(_parameters(function).get, self.parameters)
        given = dict(zip(own, tensors[-len(self.parameters) :], strict=True))
        return import_module("torch.func").functional_call(function, given, args, kwargs)
