"""Calls that do not depend on a seed: one standard call of each op, and calls of any length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gradlaw.laws.generators.calls import Call, call
from gradlaw.laws.generators.palettes import EDGE_COUNT
from gradlaw.spec.families import BINARY, NORMS
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape

# Long enough for a vector loop and its remainder, and to hold every pair of edge values.
_ROW = (EDGE_COUNT**2,)
_ALONG = ("sum_along", "mean_along", "max_along", "softmax", "log_softmax", "logsumexp")

_STANDARD: dict[str, Callable[[str], Call]] = {
    **dict.fromkeys(BINARY, lambda op: call(op, _ROW, _ROW)),
    **dict.fromkeys(_ALONG, lambda op: call(op, (3, 5, 4), axis=1)),
    **dict.fromkeys(("sum", "mean"), lambda op: call(op, (3, 7))),
    **dict.fromkeys(
        ("reduce_to", "sum_to_size"), lambda op: call(op, (2, 3, 3, 2), shape=(3, 1, 2))
    ),
    **dict.fromkeys(NORMS, lambda op: call(op, (2, 3, 7), eps=1e-3)),
    "broadcast_to": lambda op: call(op, (3, 1, 2), shape=(2, 3, 3, 2)),
    "broadcast_along": lambda op: call(op, (3, 7), axis=1, extent=3),
    "broadcast_axes": lambda op: call(op, (3, 3), axes=(0, 2), shape=(2, 3, 3, 3)),
    "reshape": lambda op: call(op, (2, 3, 4), shape=(4, 6)),
    "permute": lambda op: call(op, (3, 3, 3), axes=(1, 2, 0)),
    "squeeze": lambda op: call(op, (1, 21, 1), axis=2),
    "unsqueeze": lambda op: call(op, (3, 7), axis=1),
    "narrow": lambda op: call(op, (5, 7), axis=1, start=1, length=4),
    "pad": lambda op: call(op, (3, 7), axis=1, start=1, extent=10),
    "concat": lambda op: call(op, (3, 7), (3, 2), (3, 2), axis=1),
    "unfold": lambda op: call(op, (2, 12), axis=1, size=3, stride=2, dilation=2),
    "fold": lambda op: call(op, (4, 3, 2), axis=0, size=3, stride=2, extent=12, dilation=2),
    "gather": lambda op: call(op, (4, 6), axis=0, indices=(3, 0, 3, 1, 3)),
    "scatter": lambda op: call(op, (5, 5), axis=0, indices=(3, 0, 3, 1, 3), extent=4),
    "matmul": lambda op: call(op, (2, 3, 5), (5, 5)),
    "max_pool": lambda op: call(op, (1, 2, 5, 6), size=3, stride=2, padding=1),
    "avg_pool": lambda op: call(op, (1, 2, 5, 6), size=3, stride=1),
    "conv2d": lambda op: call(op, (2, 2, 4, 5), (2, 2, 3, 3), padding=1),
    "cross_entropy": lambda op: call(op, (3, 7), targets=(1, 6, 0)),
}


def _cycle(count: int, extent: int) -> list[int]:
    """Indices that repeat, and that depend on their position."""
    return [(index * 5 + index // 7) % extent for index in range(count)]


def _oblongs(n: int) -> tuple[Shape, Shape]:
    return (2, n), (n, 2)


_LONG: dict[str, Callable[[str, int], list[Call]]] = {
    **dict.fromkeys(BINARY, lambda op, n: [call(op, (n,), (n,)), call(op, (n, 2), (2,))]),
    **dict.fromkeys(
        _ALONG,
        lambda op, n: [
            call(op, (n,), axis=0),
            call(op, (n, 2), axis=0),
            call(op, (n, 2), axis=1),
        ],
    ),
    **dict.fromkeys(
        ("reduce_to", "sum_to_size"),
        lambda op, n: [
            call(op, (2, n), shape=(2, 1)),
            *(call(op, x, shape=x[1:]) for x in _oblongs(n)),
        ],
    ),
    **dict.fromkeys(NORMS, lambda op, n: [call(op, x, eps=1e-3) for x in ((1, n), (n, 2))]),
    "broadcast_to": lambda op, n: [call(op, x[1:], shape=x) for x in _oblongs(n)],
    "broadcast_along": lambda op, n: [call(op, (a,), axis=1, extent=b) for a, b in _oblongs(n)],
    "broadcast_axes": lambda op, n: [call(op, x[1:], axes=(0,), shape=x) for x in _oblongs(n)],
    "reshape": lambda op, n: [call(op, (n, 2), shape=(2, n))],
    "permute": lambda op, n: [call(op, x, axes=(1, 0)) for x in _oblongs(n)],
    "squeeze": lambda op, n: [call(op, (1, n), axis=0)],
    "unsqueeze": lambda op, n: [call(op, (n,), axis=1)],
    "narrow": lambda op, n: [
        call(op, x, axis=1, start=x[1] // 2, length=(x[1] + 1) // 2) for x in _oblongs(n)
    ],
    "pad": lambda op, n: [call(op, x, axis=1, start=1, extent=x[1] + 2) for x in _oblongs(n)],
    "concat": lambda op, n: [call(op, x, (x[0], 1), axis=1) for x in _oblongs(n)],
    "unfold": lambda op, n: [
        call(op, (n,), axis=0, size=size, stride=1) for size in (min(n, 3), max(n - 1, 1))
    ],
    "fold": lambda op, n: [
        call(op, x, axis=0, size=x[1], stride=1, extent=n + 1) for x in _oblongs(n)
    ],
    "gather": lambda op, n: [
        call(op, (2,), axis=0, indices=_cycle(n, 2)),
        call(op, (n, 2), axis=0, indices=(n - 1, 0, n // 2, n - 1)),
    ],
    "scatter": lambda op, n: [
        call(op, (n,), axis=0, indices=_cycle(n, extent), extent=extent) for extent in (2, n)
    ],
    "matmul": lambda op, n: [
        call(op, (2, n), (n, 1)),
        call(op, (n, 2), (2, 1)),
        call(op, (1, 2), (2, n)),
        call(op, (n, 1, 2), (2, 1)),
    ],
    **dict.fromkeys(
        ("max_pool", "avg_pool"),
        lambda op, n: [
            *(call(op, (1, 1, *x), size=min(n, 2), stride=2) for x in _oblongs(n)),
            call(op, (1, n, 1, 1) if n > 4097 else (1, n, 2, 3), size=1 + (n <= 4097), stride=1),
        ],
    ),
    "conv2d": lambda op, n: [
        call(op, (1, n, 1, 1), (1, n, 1, 1)),
        call(op, (1, 1, 1, n), (1, 1, 1, min(n, 2))),
        call(op, (1, 1, n, 1), (1, 1, min(n, 2), 1)),
        call(op, (n, 1, 1, 1), (2, 1, 1, 1)),
        call(op, (1, 1, 1, 2), (n, 1, 1, 1)),
    ],
    "cross_entropy": lambda op, n: [call(op, x, targets=_cycle(*x)) for x in ((1, n), (n, 2))],
}


def standard_calls(op: str, formats: Sequence[Format]) -> list[Call]:
    """One call, or for `cast` one to each of `formats`."""
    if op == "cast":
        return [call(op, _ROW, dtype=dtype) for dtype in formats]
    return [_STANDARD[op](op) if op in _STANDARD else call(op, _ROW)]


def long_calls(op: str, length: int, formats: Sequence[Format]) -> list[Call]:
    """Calls in which each axis in turn has this length."""
    if op == "cast":
        return [call(op, (length,), dtype=dtype) for dtype in formats]
    return _LONG[op](op, length) if op in _LONG else [call(op, (length,))]


def bulky_calls(op: str, length: int) -> list[Call]:
    """Calls in which several axes are long at once, as blocked kernels need."""
    if op == "matmul":
        return [call(op, (length, length), (length, length))]
    if op == "conv2d":
        channels = min(length, 17)
        image = (2, channels, length // 4 + 2, length // 4 + 2)
        return [call(op, image, (channels, channels, 3, 3), padding=1)]
    if op in ("max_pool", "avg_pool"):
        size = min(length // 4 + 2, 9)
        return [call(op, (2, 3, length + 1, length + 1), size=size, stride=size - 1)]
    return []


def ladder(top: int) -> list[int]:
    """2^k - 1, 2^k and 2^k + 1, up to 2^top + 1. Libraries switch kernels by size."""
    return [2**k + step for k in range(3, top + 1) for step in (-1, 0, 1)]


def near_misses(valid: Call) -> Iterator[Call]:
    """The call with one thing changed. Most of these are invalid; none holds a negative number."""
    op, operands = valid
    for name, value in op.parameters.items():
        changes: list[object] = []
        if isinstance(value, int):
            changes = [0, value + 1, value + 5, 30]
        elif isinstance(value, tuple) and value:
            changes = [value[1:], (*value, value[0]), (*value[:-1], value[-1] + 7), (2, *value)]
            changes += [(value[-1], *value[1:]), (*value[:-1], 0)]
        for change in changes:
            yield Call(replace(op, **{name: change}), operands)
    for position, shape in enumerate(operands):
        if isinstance(shape, tuple) and shape:
            others = [shape[1:], (2, *shape), shape[-1:], (*shape[:-1], shape[-1] + 1)]
            others += [
                (*shape[:axis], n, *shape[axis + 1 :]) for axis in range(len(shape)) for n in (0, 1)
            ]
            for other in others:
                if other:
                    yield Call(op, (*operands[:position], other, *operands[position + 1 :]))
