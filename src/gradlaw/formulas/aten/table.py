"""The table, and torch's promotion of formats.

A row takes its op's arguments as the schema lists them, less those that say where a result goes.
It serves the op's other forms too: in place, with `out=`, as a copy of a view, and over lists.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from gradlaw.formulas.scene import Row, scene
from gradlaw.formulas.terms import Operand, tensor_of, to
from gradlaw.spec.formats import Format, boolean, float32, int64
from gradlaw.spec.values import Value


class Entry(NamedTuple):
    row: Row
    writes: tuple[str, ...] | None = None
    """The arguments that it changes, where the schema does not say so rightly."""
    is_listwise: bool = False
    """Whether the row is for one place in each of the op's lists."""


_ENTRIES: dict[str, Entry] = {}


def define(rows: dict[str, Row], **manner: Any) -> None:
    """A key holds names apart by spaces. A name with no overload stands for all that have none."""
    for names, row in rows.items():
        _ENTRIES.update(dict.fromkeys(names.split(), Entry(row, **manner)))


def row(names: str, **manner: Any) -> Callable[[Row], Row]:
    def enter(function: Row) -> Row:
        define({names: function}, **manner)
        return function

    return enter


def entry_for(name: str, overload: str) -> Entry | None:
    if name.startswith("_foreach_") and name not in _ENTRIES:
        name = name.removeprefix("_foreach_").replace("maximum", "clamp_min")
        entry = entry_for(name.replace("minimum", "clamp_max"), "each")
        return entry and entry._replace(is_listwise=True)
    plain = name if name.endswith("__") else name.removesuffix("_")
    names = (name, plain, plain.removesuffix("_copy"))
    keys = (key for each in names for key in (f"{each}.{overload}", each))
    return next((_ENTRIES[key] for key in keys if key in _ENTRIES), None)


def _category(dtype: Format) -> int:
    return 2 if dtype.is_float else dtype is not boolean


def _joined(a: Format, b: Format) -> Format:
    if a is not b and a.is_float and b.is_float and a.bits == b.bits:
        return float32
    return max(a, b, key=lambda dtype: (_category(dtype), dtype.bits))


def result_format(*operands: Operand | None) -> Format:
    """A tensor of rank 0, and then a number, counts only if it is of a higher category."""
    tensors = [x for x in operands if isinstance(x, Value)]
    numbers = {bool: boolean, int: int64, float: scene().dtype}
    tiers = (
        [x.dtype for x in tensors if x.shape],
        [x.dtype for x in tensors if not x.shape],
        [numbers[type(x)] for x in operands if type(x) in numbers],
    )
    return max((reduce(_joined, tier) for tier in tiers if tier), key=_category)


def promoted(*operands: Any, floats: bool = False, literals: bool = True) -> list[Any]:
    """In one format. A number stays one if `literals`, and if the format is a float's."""
    dtype = result_format(*operands)
    dtype = scene().dtype if floats and not dtype.is_float else dtype
    numbers = [scene().as_number(x, dtype) if isinstance(x, Value) else x for x in operands]
    pairs = list(zip(operands, numbers, strict=True))
    has_tensor = any(isinstance(x, Value) and number is None for x, number in pairs)
    if literals and dtype.is_float and has_tensor:
        return [to(x, dtype) if isinstance(x, Value) and n is None else n for x, n in pairs]
    return [None if x is None else tensor_of(x, dtype) for x in operands]


def real(x: Value) -> Value:
    """Integers become the default format."""
    return x if x.dtype.is_float else to(x, scene().dtype)
