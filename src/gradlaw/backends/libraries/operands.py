"""What a table's rows may ask of their operands, whether those are tensors or only names."""

from typing import Any

_INTEGERS = ("int32", "int64", "int", "long")  # the last two are tinygrad's


def format_of(x: Any) -> str:
    """As the library names it."""
    return str(x.dtype).rpartition(".")[2]


def is_literal(x: object) -> bool:
    return isinstance(x, (int, float)) and not hasattr(x, "dtype")


def is_tensor(x: object) -> bool:
    return x is not None and not is_literal(x)


def first_tensor(*operands: Any) -> Any:
    return [x for x in operands if is_tensor(x)][0]  # noqa: RUF015 - Dynamo traces this


def is_discrete(x: Any) -> bool:
    return format_of(x) in ("bool", *_INTEGERS)


def is_empty(*operands: Any) -> bool:
    return any(0 in x.shape for x in operands)


def are_heads(q: Any, k: Any, v: Any) -> bool:
    """Whether they are [batch, heads, length, depth] or less, with nothing to broadcast."""
    return all(2 <= len(x.shape) <= 4 and x.shape[:-2] == q.shape[:-2] for x in (q, k, v))


def integers(x: Any) -> Any:
    """The indices, for a row that converts them, or whose library would read a mask in them."""
    if format_of(x) not in _INTEGERS:
        raise TypeError(f"indices must be integers, not {format_of(x)}")
    return x
