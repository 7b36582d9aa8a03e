"""The tensors inside a user's value, by name: one tensor, or dicts and sequences of them."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from gradlaw.engine.conversions import array_words, is_array, nested_words
from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array, to_array
from gradlaw.files.stored import Stored, in_memory
from gradlaw.spec.errors import BadCase, brief


def _is_numbers(value: object) -> bool:
    """A Python number, or nested lists of them."""
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_numbers, value))
    return isinstance(value, Number) and not is_array(value)


def members(value: Any, name: str, is_whole: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """What is in dicts, sequences and dataclasses, under names such as `y.0` or `y.loss`."""
    is_open = not is_whole(value)
    if is_open and dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not (is_open and isinstance(value, Mapping | list | tuple | Iterator)):
        yield name, value
        return
    for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        if inner is not None:  # such as the gradient of a parameter that was not used
            yield from members(inner, f"{name}.{key}" if name else str(key), is_whole)


def _has_words(value: object) -> bool:
    return isinstance(value, Tensor) or is_array(value) or _is_numbers(value)


def _array(value: Any, like: Stored | None) -> Array:
    if isinstance(value, Tensor):
        return value.numpy()
    if not is_array(value):
        if like and like.dtype:
            return to_array(nested_words(value, like.dtype))
        array = np.asarray(value)
        is_lossless = (
            like and array.dtype.kind in "iub" and (array.astype(like.element) == array).all()
        )
        return array.astype(like.element) if like and is_lossless else array
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        if value.is_floating_point():
            return to_array(array_words(value))
        value = value.detach().cpu().resolve_conj()
    if isinstance(value, np.ma.MaskedArray) or np.asarray(value).dtype.hasobject:
        raise BadCase("a masked array, or one of Python objects, has no words to compare")
    return np.asarray(value)


def leaves(value: object, like: Mapping[str, Stored] | None = None) -> dict[str, Stored]:
    """Python numbers have no format, and take that of the tensor of the same name in `like`."""
    found: dict[str, Stored] = {}
    for name, leaf in members(value, "", _has_words):
        if not _has_words(leaf):
            raise BadCase(f"{name or 'the value'} is {brief(leaf)}, which is no tensor")
        if name in found:
            raise BadCase(f"two tensors are both named {brief(name)}")
        found[name] = in_memory(_array(leaf, (like or {}).get(name)))
    if not found:
        raise BadCase(f"{brief(value)} holds no tensor, so there is nothing to compare")
    return found


def paired(actual: object, expected: object) -> tuple[dict[str, Stored], dict[str, Stored]]:
    if _is_numbers(actual):
        return leaves(actual, owed := leaves(expected)), owed
    return (got := leaves(actual)), leaves(expected, got)
