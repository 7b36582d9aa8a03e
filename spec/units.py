"""The matrix units of GPUs, as data. `accelerators.md` says what they do."""

from collections.abc import Mapping
from typing import NamedTuple

from gradlaw.spec.formats import Format, bfloat16, float8_e4m3fn, float8_e5m2, float16, float32

TF32_DROPS = 13
"""The low bits of a float32 that a unit does not read."""


class Unit(NamedTuple):
    """How one format's products are added."""

    length: int
    """Of a block: the products that are added at once."""
    kept: int
    """The bits that a term keeps below the block's largest exponent."""
    adds_c_last: bool = False

    @property
    def fraction_bits(self) -> int:
        """Those that a block's sum keeps."""
        return min(self.kept, float32.fraction_bits)

    def __str__(self) -> str:
        return f"{self.length} terms, {self.kept} bits"


def _rows(in_16_bits: Unit, in_tf32: Unit, in_8_bits: Unit | None = None) -> dict[Format, Unit]:
    rows = {float32: in_tf32, bfloat16: in_16_bits, float16: in_16_bits}
    return rows | (dict.fromkeys((float8_e5m2, float8_e4m3fn), in_8_bits) if in_8_bits else {})


UNITS: dict[str, dict[Format, Unit]] = {
    "v100": {float16: Unit(4, 23)},
    **dict.fromkeys(("a100", "a2"), _rows(Unit(8, 24), Unit(4, 24))),
    **dict.fromkeys(("ada", "l40s"), _rows(Unit(8, 24), Unit(4, 24), Unit(16, 13))),
    **dict.fromkeys(("h100", "h200"), _rows(Unit(16, 25), Unit(8, 25), Unit(32, 13))),
    "b200": _rows(Unit(16, 25), Unit(8, 25), Unit(32, 25, adds_c_last=True)),
}

LENGTHS, KEPT_BITS = (4, 8, 16, 32, 64), range(8, 28)
DECLARABLE = {str(x): x for x in (Unit(n, kept) for kept in KEPT_BITS[::-1] for n in LENGTHS[::-1])}
"""What a profile may say of a backend's unit."""


def poorest(dtype: Format) -> Unit:
    """Of the known units."""
    return min((rows[dtype] for rows in UNITS.values() if dtype in rows), key=lambda x: x.kept)


def matching(found: Mapping[Format, Unit | None]) -> list[str]:
    """The known units with these rows. A library may leave a row unused, which shows as None."""
    used = {dtype: str(unit) for dtype, unit in found.items() if unit}
    names = [x for x in UNITS if used and all(str(UNITS[x].get(f)) == used[f] for f in used)]
    unused = found.keys() - used.keys() - {float32}
    return [x for x in names if unused.isdisjoint(UNITS[x])] or names
