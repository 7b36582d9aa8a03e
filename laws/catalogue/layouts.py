"""Every op in every layout, crossed with sizes, ranks, parameters and values."""

from collections.abc import Iterator, Sequence

from gradlaw.laws.catalogue.designed import IMAGES, LIGHT, LOGITS, call_of, exercise, telling
from gradlaw.laws.generators import designs, palettes, rows
from gradlaw.laws.generators.calls import usual_operands
from gradlaw.laws.generators.designs import LEVELS, RANKS, sizes_of
from gradlaw.laws.generators.layouts import LAYOUTS
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Layouts, Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.families import FORWARD_OPS, PRODUCTS
from gradlaw.spec.ops import OPS

_CROSSED_LAYOUTS: Sequence[Sequence[str | None]] = (
    *([None], ["transposed"], ["channels-last", "column-major"], ["sliced", "stepped"], ["offset"]),
    *(["reversed", "reversed rows"], ["broadcast", "broadcast columns", "broadcast scalar"]),
)


def _crossed_values(op: str) -> Sequence[Palette]:
    if telling(op) is palettes.near_one:  # a long product of any other overflows
        return [palettes.near_one] * LEVELS
    special = rows.masked if op in LOGITS else palettes.positive
    usual = (rows.scattered, palettes.integers, rows.outliers, rows.on_an_offset, rows.all_tiny)
    return (*usual, rows.peaked, special)


def _each_layout(setting: Setting) -> Iterator[Pin]:
    """One tensor at a time, since a kernel has a path of its own for each."""
    op, usual = setting.op, telling(setting.op)
    is_product = op in PRODUCTS
    size = sizes_of(op)[2] if op in IMAGES else (72, 136, 80) if is_product else (66, 70)
    for turn, layout in enumerate(LAYOUTS):
        rank = {"channels-last": 4, "column-major": 3}.get(layout, 2)
        alone = [Layouts(first=layout), Layouts(cotangent=layout)]
        alone += [Layouts(others=layout)] * (len(usual_operands(OPS[op])) > 1)
        together = Layouts(layout, layout, layout)
        for layouts in (
            alone if setting.budget.depth > 2 or (is_product and turn < 2) else [together]
        ):
            # Each of the commonest layouts may have a product of its own precision.
            palette = rows.scattered if is_product and turn < 2 else usual
            yield Pin(palette, call_of(setting, size, rank=rank), layouts=layouts)
        if setting.budget.depth > 2:
            yield Pin(
                usual, call_of(setting, sizes_of(op)[0], turn % LEVELS, rank), layouts=together
            )
    for level in range(LEVELS if op in IMAGES else 0):
        for layouts in (Layouts("channels-last"), Layouts(*["channels-last"] * 3), Layouts()):
            yield Pin(usual, call_of(setting, sizes_of(op)[0], level), layouts=layouts)


def _crossed(setting: Setting) -> Iterator[Pin]:
    op, budget = setting.op, setting.budget
    is_light = op in LIGHT and budget.depth in (1, 2)
    if budget.depth >= 2:
        yield from _each_layout(setting)
    for row, levels in enumerate(designs.crossings(LEVELS if is_light else budget.crossings)):
        chosen = (levels.layout, levels.other_layout, levels.cotangent_layout)
        layouts = Layouts(*(x[row % len(x)] for x in map(_CROSSED_LAYOUTS.__getitem__, chosen)))
        call = call_of(setting, sizes_of(op)[levels.size], levels.parameters, RANKS[levels.rank])
        yield Pin(_crossed_values(op)[levels.values], call, layouts=layouts)


@law(
    "op.layouts",
    ops=FORWARD_OPS,
    clauses=["verdict.coverage"],
    pins=_crossed,
    effort=0,
    varies=True,
)
def layout_changes_nothing(trial: Trial) -> None:
    """An op and its gradient mean the same in every layout, at any rank, size and parameters."""
    exercise(trial)
