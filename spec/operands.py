"""What an op says of each operand, in its `takes`: `weight?[n]`, `indices:index[...]`."""

import re
from enum import StrEnum
from typing import NamedTuple

from gradlaw.spec.errors import FormatMismatch
from gradlaw.spec.formats import INTEGERS, Format, boolean


class Role(StrEnum):
    NUMBER = ""
    """It has the op's format."""
    MEAN = "mean"
    """A number that gets no gradient."""
    VARIANCE = "variance"
    """Likewise, and one that is not meant to be negative."""
    BOOL = "bool"
    INDEX = "index"
    MASK = "mask"
    """A bool, or else a number."""


class Operand(NamedTuple):
    name: str
    axes: tuple[str, ...]
    """The names of its axes. Axes of one name have one extent, in every operand."""
    is_batched: bool
    """Whether any number of axes may stand before those. They broadcast among the operands."""
    trails: bool
    """Whether any number of axes may follow them."""
    role: Role
    is_optional: bool

    @property
    def is_open(self) -> bool:
        """Whether it may have more axes than it names."""
        return self.is_batched or self.trails

    def is_number(self, dtype: Format) -> bool:
        """Whether an operand of this format is one. It raises if the role wants another kind."""
        if self.role is Role.BOOL and dtype is not boolean:
            raise FormatMismatch(f"{self.name} must be bool, not {dtype}; compare it, or `cast` it")
        if self.role is Role.INDEX and dtype not in INTEGERS:
            raise FormatMismatch(f"{self.name} must be int32 or int64, not {dtype}")
        if self.role is Role.MASK:
            return dtype is not boolean
        return self.role not in (Role.BOOL, Role.INDEX)

    def has_gradient(self, dtype: Format) -> bool:
        return dtype.is_float and self.role in (Role.NUMBER, Role.MASK)


def operands_of(takes: str) -> tuple[Operand, ...]:
    return tuple(
        Operand(
            name,
            tuple(re.findall(r"\w+", axes)),
            axes.startswith("..."),
            axes.endswith(", ..."),
            Role(role),
            bool(mark),
        )
        for name, mark, role, axes in re.findall(r"(\w+)(\??):?(\w*)\[(.*?)\]", takes)
    )
