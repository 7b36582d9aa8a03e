"""A backend for gradlaw, on the standard library. To add an op, fill in the places marked ADD.

Standard output belongs to the protocol. Print anything else with `file=sys.stderr`.
"""

import json
import operator
import struct
import sys
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import count, zip_longest
from math import prod
from typing import Any

Rule = Callable[["Tensor"], "Tensor"]
"""From a result's cotangent to its contribution to one operand."""

_serials = count()


class Tensor:
    """Elements in row-major order, and each operand with its rule. A bool is kept as 0 or 1."""

    def __init__(
        self,
        shape: Sequence[int],
        data: Iterable[float],
        *rules: tuple["Tensor", Rule],
        dtype: str = "float32",
    ) -> None:
        self.dtype, data = dtype, map(bool, data) if dtype == "bool" else data
        # Storing rounds to float32. After +, - or * in float64, that is still the correct word.
        self.shape, self.data = list(shape), array("f", data)
        self.rules, self.serial = rules, next(_serials)


# The ops. A rule is made of ops, so it is recorded too, and that gives second derivatives.


def add(a: Tensor, b: Tensor) -> Tensor:
    a, b = stretched(a, b)
    return Tensor(a.shape, map(operator.add, a.data, b.data), (a, copy), (b, copy), dtype=a.dtype)


def sub(a: Tensor, b: Tensor) -> Tensor:
    a, b = stretched(floats(a), b)
    return Tensor(a.shape, map(operator.sub, a.data, b.data), (a, copy), (b, neg))


def mul(a: Tensor, b: Tensor) -> Tensor:
    a, b = stretched(a, b)
    rules = (a, lambda g: mul(g, b)), (b, lambda g: mul(g, a))
    return Tensor(a.shape, map(operator.mul, a.data, b.data), *rules, dtype=a.dtype)


def neg(x: Tensor) -> Tensor:
    return Tensor(x.shape, map(operator.neg, floats(x).data), (x, neg))


def copy(x: Tensor) -> Tensor:
    return Tensor(x.shape, x.data, (x, copy), dtype=x.dtype)


def broadcast_to(x: Tensor, shape: list[int]) -> Tensor:
    data = array("f")
    for at in sources(x.shape, shape):
        data += x.data[at : at + 1]  # as a Python float, a signalling NaN would change its word
    return Tensor(shape, data, (x, lambda g: sum_to_size(g, x.shape)), dtype=x.dtype)


def sum_to_size(x: Tensor, shape: list[int]) -> Tensor:
    if shape == floats(x).shape:
        return copy(x)  # a sum from +0.0 would lose the sign of -0.0
    targets, totals = sources(shape, x.shape), array("f", [0.0]) * prod(shape)
    for at, term in zip(targets, x.data, strict=True):
        totals[at] += term
    return Tensor(shape, totals, (x, lambda g: broadcast_to(g, x.shape)))


def less(a: Tensor, b: Tensor) -> Tensor:
    a, b = stretched(a, b)
    return Tensor(a.shape, map(operator.lt, a.data, b.data), dtype="bool")  # it has no gradient


def where(mask: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if mask.dtype != "bool":
        raise ValueError("the mask must be bool")
    a, b = stretched(a, b, mask.shape)
    mask, data, zero = broadcast_to(mask, a.shape), array("f"), Tensor([], [0.0])
    for at, is_true in enumerate(mask.data):
        data += (a if is_true else b).data[at : at + 1]
    rules = (a, lambda g: where(mask, g, zero)), (b, lambda g: where(mask, zero, g))
    return Tensor(a.shape, data, *rules, dtype=a.dtype)


# ADD 1: a function that gives the op's result, and a rule for each operand.


def grad(y: Tensor, cotangent: Tensor, x: Tensor) -> Tensor:
    """The vector-Jacobian product of `y` with respect to `x`."""
    if floats(cotangent).shape != floats(y).shape:
        raise ValueError("the cotangent must have the result's shape")
    totals, x = {y: cotangent}, floats(x)
    while totals:
        latest = max(totals, key=lambda tensor: tensor.serial)
        total = totals.pop(latest)
        if latest is x:
            return copy(total)  # each name needs a tensor of its own
        for operand, rule in latest.rules:
            totals[operand] = (
                add(totals[operand], rule(total)) if operand in totals else rule(total)
            )
    return Tensor(x.shape, [0.0] * len(x.data))


# ADD 2: the function, which has the op's name and parameters. gradlaw checks only what is listed.
OPS: list[Callable[..., Tensor]] = [
    add,
    sub,
    mul,
    neg,
    broadcast_to,
    sum_to_size,
    less,
    where,
    grad,
]


def floats(x: Tensor) -> Tensor:
    if x.dtype == "bool":
        raise ValueError("this op takes no bool")
    return x


def stretched(a: Tensor, b: Tensor, third: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
    if a.dtype != b.dtype:
        raise ValueError("the operands must have one dtype")
    axes = zip_longest(a.shape[::-1], b.shape[::-1], third[::-1], fillvalue=1)
    shape = [next((n for n in extents if n != 1), 1) for extents in axes][::-1]
    return broadcast_to(a, shape), broadcast_to(b, shape)


def sources(small: list[int], large: list[int]) -> list[int]:
    """For each row-major position of `large`, the position in `small` that stretches to it."""
    pairs = list(zip([1] * (len(large) - len(small)) + small, large, strict=False))
    if len(small) > len(large) or any(own not in (1, extent) for own, extent in pairs):
        raise ValueError(f"{small} does not stretch to {large}")
    positions = [0]
    for own, extent in pairs:
        positions = [at * own + index % own for at in positions for index in range(extent)]
    return positions


# The process protocol: a greeting, then one reply line for each case line.


def read_tensor(fields: dict[str, Any]) -> Tensor:
    if fields["dtype"] == "bool":
        return Tensor(fields["shape"], fields["data"], dtype="bool")
    words = array("I", [int(word, 16) for word in fields["data"]])
    return Tensor(fields["shape"], array("f", words.tobytes()))


def read_operands(args: list[Any], names: dict[str, Tensor]) -> list[Tensor]:
    """A literal is a float64 word, and takes the dtype of the last tensor."""
    dtype = [names[arg] for arg in args if isinstance(arg, str)][-1].dtype
    return [
        names[arg]
        if isinstance(arg, str)
        else Tensor([], struct.unpack(">d", bytes.fromhex(arg["literal"][2:])), dtype=dtype)
        for arg in args
    ]


def write_tensor(x: Tensor) -> dict[str, Any]:
    if x.dtype == "bool":
        return {"dtype": "bool", "shape": x.shape, "data": list(map(bool, x.data))}
    data = [f"{word:#010x}" for word in array("I", x.data.tobytes())]
    return {"dtype": "float32", "shape": x.shape, "data": data}


def main() -> None:
    ops = {op.__name__: op for op in OPS}
    dtypes = ["float32", "bool"]
    greeting = {"gradlaw": 1, "name": "python-starter", "dtypes": dtypes, "ops": list(ops)}
    print(json.dumps(greeting), flush=True)
    for line in sys.stdin:
        reply: dict[str, Any]
        try:
            case = json.loads(line)
            names = {name: read_tensor(fields) for name, fields in case["inputs"].items()}
            for step in case["steps"]:
                args = read_operands(step["args"], names)
                names[step["out"]] = ops[step["op"]](*args, **step.get("params", {}))
            reply = {"outputs": {name: write_tensor(names[name]) for name in case["outputs"]}}
        except ValueError as error:
            reply = {"error": "Refused", "message": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
