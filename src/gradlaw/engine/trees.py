"""Parameters in dicts, lists and tuples, taken apart into tensors and put together again."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gradlaw.engine.conversions import is_array
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.values import Value


def _is_branch(tree: Any) -> bool:
    """Nested lists of plain numbers are one tensor, as they are to `gradlaw.tensor`."""
    if isinstance(tree, list | tuple) and not hasattr(tree, "_make"):
        return any(isinstance(x, Value) or (is_array(x) and x.shape) or _is_branch(x) for x in tree)
    return isinstance(tree, Mapping | tuple)


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """The same structure, with `function` of the leaves that stand in one place in each tree."""
    if tree is None:
        return None
    if not _is_branch(tree):
        return function(tree, *others)
    keys = list(tree) if isinstance(tree, Mapping) else list(range(len(tree)))
    for other in others:
        if not _has_keys(other, tree):
            raise BadCase(f"{brief(other)} must have the entries of its operand, {brief(keys)}")
    found = [mapped(function, tree[key], *(other[key] for other in others)) for key in keys]
    if isinstance(tree, Mapping):
        return dict(zip(keys, found, strict=True))
    return getattr(tree, "_make", type(tree))(found)


def _has_keys(other: object, tree: Any) -> bool:
    if isinstance(tree, Mapping):
        return isinstance(other, Mapping) and other.keys() == tree.keys()
    return isinstance(other, list | tuple) and len(other) == len(tree)


def leaves_of(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def refilled(tree: Any, leaves: Iterable[Any]) -> Any:
    waiting = iter(leaves)
    return mapped(lambda _: next(waiting), tree)
