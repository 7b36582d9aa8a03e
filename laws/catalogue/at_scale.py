"""Every op at the sizes, in the layouts and on the values that users have. No case here is luck."""

from collections.abc import Iterator, Sequence

from gradlaw.fast.arrays import Array
from gradlaw.laws.generators import designs, palettes, rows
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.designs import LEVELS, RANKS, designed_call, sizes_of
from gradlaw.laws.generators.fixed_calls import ladder, long_calls, standard_calls
from gradlaw.laws.generators.layouts import LAYOUTS
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.trial import Layouts, Pin, Setting, Trial
from gradlaw.spec import ops, traits
from gradlaw.spec.families import (
    BINARY,
    FORWARD_OPS,
    FUNCTIONS,
    FUSED,
    MAXIMA,
    MEANS,
    MOVES,
    PRODUCTS,
    REPEATS,
    SUMS,
    UNARY,
    having,
)
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Shape
from gradlaw.spec.verdicts import Verdict

_IMAGES, _LOGITS = having(traits.OnImages), having(ops.OfLogits)
_IN_ROWS = tuple(op for op in FUSED if op not in having(traits.Elementwise))
_ADDING = (*SUMS, *PRODUCTS, *MEANS, *_IN_ROWS)
_FROM_16_BITS = tuple(dtype for dtype in FORMATS.values() if dtype.bits >= 16)
# Past the largest float16 and the largest 16-bit index.
_PAST_16_BITS = 70_001
_TRANSFORMERS = (128, 3072, 768)


def _exercise(trial: Trial) -> None:
    """The op and its gradients: each step is judged, and measured where its values allow."""
    applied = [trial.applied() for _ in range(trial.pin.copies)]
    if trial.lists("grad") and not trial.pin.is_forward:
        forward = trial.program()
        for operands, y in applied:
            cotangent = _cotangent(trial, operands[0], y)
            for x in operands:
                trial.grad(y, cotangent, x)
        if trial.is_accurate(trial.program()) is Verdict.UNSUPPORTED:
            trial.is_accurate(forward)
    else:
        trial.is_accurate(trial.program())


def _cotangent(trial: Trial, x: Term, y: Term) -> Term:
    if trial.pin.echoes and (x.dtype, x.shape) == (y.dtype, y.shape):
        return x
    usual = rows.scattered if trial.palette in rows.CONTINUOUS else palettes.integers
    return trial.cotangent(y, trial.pin.cotangent or usual)


def _telling(op: str) -> Palette:
    """Values on which a lost or misplaced element shows at any size."""
    if op in FUNCTIONS:
        return palettes.positive
    return rows.scattered if op in (*FUSED, *MOVES) and op not in REPEATS else palettes.integers


def _call(setting: Setting, size: Shape, level: int = 0, rank: int = 2) -> Call:
    capped = tuple(min(extent, setting.budget.longest + at) for at, extent in enumerate(size))
    return designed_call(
        setting.op, capped, rank, level, setting.formats[level % len(setting.formats)]
    )


def _long(setting: Setting, length: int) -> list[Call]:
    top = setting.budget.top
    return long_calls(
        setting.op, length if length < 2 ** (top + 1) else 2**top + 1, setting.formats[:2]
    )


# Sizes


def _ragged(setting: Setting) -> Iterator[Pin]:
    """Several axes long at once, as blocked kernels need, with every remainder in 8 on each."""
    for r in range(8):
        a, b, c = r, (r + 3) % 8, (3 * r + 5) % 8
        size: Shape = (32 + b, 64 + a) if setting.op not in PRODUCTS else (64 + a, 64 + b, 64 + c)
        size = (1, 8 + a, 8 + b, 8 + c, 16 + b) if setting.op in _IMAGES else size
        yield Pin(_telling(setting.op), _call(setting, size, level=2 * (r % 2) * (len(size) > 3)))


def _up_the_ladder(setting: Setting) -> Iterator[Pin]:
    budget, op, usual = setting.budget, setting.op, _telling(setting.op)
    others = [palettes.one_nan, palettes.ordinary, palettes.runs]
    others += [palettes.ties, palettes.negative] if op in MAXIMA else [palettes.one_infinity]
    depth = budget.depth - (op in MOVES and budget.depth == 2)
    for rung, length in enumerate(ladder(min(budget.top, 12))):
        is_a_tail = 31 <= length <= 38 or (
            depth == 2 and (length > 4000 or length % 8 not in (0, 7))
        )
        if depth > 2 or length == 17 or (depth and is_a_tail):
            first, *rest = _long(setting, length)
            # Where it would take too long, the other axes take turns.
            turn = rest[rung % len(rest) :][: depth > 2 or rung % 3 == 0] if rest else []
            every_axis = depth > 2 and length in range(31, 39)
            yield from (Pin(usual, call) for call in (first, *(rest if every_axis else turn)))
            if depth > 2 and rung % 2:
                yield Pin(others[rung // 2 % len(others)], (first, *turn)[-(rung // 2 % 2)])
    if depth >= 2 and op not in UNARY:
        yield from _ragged(setting)
    if depth and op in having(traits.AlongAxis):  # a kernel for each of the last, first and inner
        yield from (Pin(usual, _call(setting, (37, 261), x, 2 + x // 3)) for x in (0, 2, 3))
    for index, call in enumerate(_long(setting, 4097)[: 1 if budget.is_one_shape else None]):
        count = budget.pinned // 3 if index == 0 or op in MAXIMA else 1
        yield from (Pin(palette, call) for palette in (usual, *others[:count]))
    for power in range(13, min(budget.top, 16) + 1):
        calls = _long(setting, _PAST_16_BITS if power == 16 else 2**power + 1)
        if power == 16:
            yield from (
                Pin(usual, call)
                for call in calls[: None if depth > 2 or op not in (*FUSED, *_IMAGES) else 1]
            )
            yield from [Pin(x, calls[0]) for x in (rows.ones, others[0])] * (op in MAXIMA)
        elif depth > 2 and power < 16:
            yield Pin(usual, calls[power % len(calls)])
    if budget.top > 16:
        # Past a grid of 65,535 blocks, for the ops that are cheap to judge.
        is_dear = op in (*FUNCTIONS, *FUSED, *PRODUCTS, *_IMAGES) or len(OPS[op].declared) > 1
        length = 2 ** (budget.top - 3 * is_dear) + 3
        yield Pin(
            rows.scattered if op in SUMS else usual, _long(setting, length)[0], is_forward=True
        )


@law("op.sizes", ops=FORWARD_OPS, clauses=["verdict.sizes"], pins=_up_the_ladder, effort=0)
def size_changes_nothing(trial: Trial) -> None:
    """An op and its gradient mean the same at every length of every axis."""
    _exercise(trial)


# Layouts, crossed with all else

_CROSSED_LAYOUTS: Sequence[Sequence[str | None]] = (
    *([None], ["transposed"], ["channels-last", "column-major"], ["sliced", "stepped"], ["offset"]),
    *(["reversed", "reversed rows"], ["broadcast", "broadcast columns", "broadcast scalar"]),
)


def _crossed_values(op: str) -> Sequence[Palette]:
    special = rows.masked if op in _LOGITS else palettes.positive
    usual = (rows.scattered, palettes.integers, rows.outliers, rows.on_an_offset, rows.all_tiny)
    return (*usual, rows.peaked, special)


def _each_layout(setting: Setting) -> Iterator[Pin]:
    """One tensor at a time, since a kernel has a path of its own for each."""
    op, usual = setting.op, _telling(setting.op)
    is_product = op in PRODUCTS
    size = sizes_of(op)[2] if op in _IMAGES else (72, 136, 80) if is_product else (66, 70)
    for turn, layout in enumerate(LAYOUTS):
        rank = {"channels-last": 4, "column-major": 3}.get(layout, 2)
        alone = [Layouts(first=layout), Layouts(cotangent=layout)]
        alone += [Layouts(others=layout)] * (op in (*BINARY, *PRODUCTS))
        together = Layouts(layout, layout, layout)
        for layouts in (
            alone if setting.budget.depth > 2 or (is_product and turn < 2) else [together]
        ):
            yield Pin(usual, _call(setting, size, rank=rank), layouts=layouts)
        if setting.budget.depth > 2:
            yield Pin(usual, _call(setting, sizes_of(op)[0], turn % LEVELS, rank), layouts=together)
    for level in range(LEVELS if op in _IMAGES else 0):
        for layouts in (Layouts("channels-last"), Layouts(*["channels-last"] * 3), Layouts()):
            yield Pin(usual, _call(setting, sizes_of(op)[0], level), layouts=layouts)


def _crossed(setting: Setting) -> Iterator[Pin]:
    op, budget = setting.op, setting.budget
    is_light = op in MOVES and budget.depth in (1, 2)
    if budget.depth >= 2:
        yield from _each_layout(setting)
    for row, levels in enumerate(designs.crossings(LEVELS if is_light else budget.crossings)):
        chosen = (levels.layout, levels.other_layout, levels.cotangent_layout)
        layouts = Layouts(*(x[row % len(x)] for x in map(_CROSSED_LAYOUTS.__getitem__, chosen)))
        call = _call(setting, sizes_of(op)[levels.size], levels.parameters, RANKS[levels.rank])
        yield Pin(_crossed_values(op)[levels.values], call, layouts=layouts)


@law("op.layouts", ops=FORWARD_OPS, clauses=["verdict.coverage"], pins=_crossed, effort=0)
def layout_changes_nothing(trial: Trial) -> None:
    """An op and its gradient mean the same in every layout, at any rank, size and parameters."""
    _exercise(trial)


# Precision


def _of_products(setting: Setting) -> Iterator[Pin]:
    is_image, depth = setting.op in _IMAGES, setting.budget.depth
    sizes = [(64, 64, 64), (64, 4100, 64), (260, 72, 259)]
    calls = [_call(setting, size) for size in sizes[: 1 + 2 * (depth > 1)] if not is_image]
    for level in (1, 0, 3) if is_image else ():
        calls += [_call(setting, x, level) for x in designs.IMAGE_SIZES[-2:][: 1 + (depth > 2)]]
    for call in calls:
        yield Pin(rows.one_term_first, call, cotangent=rows.one_term)
        yield Pin(rows.scattered, call)
    yield Pin(rows.one_term_second, calls[0], cotangent=rows.one_term)
    if depth >= 2 and not is_image:
        yield Pin(rows.scattered, _call(setting, _TRANSFORMERS), is_forward=depth == 2)


def _of_rows(setting: Setting) -> Iterator[Pin]:
    op, kinds = setting.op, [rows.one_term, rows.two_terms, rows.absorbing]
    if op in _IN_ROWS:
        kinds = [rows.on_an_offset, rows.peaked, rows.outliers, rows.all_tiny]
        kinds += [rows.masked, rows.masked_in_front] * (op in _LOGITS)
    sizes = [(8, 130), (4, 4099), (12, 24), (6, 1000)] if op not in _IMAGES else sizes_of(op)[1:3]
    for size in sizes[: setting.budget.depth + 1]:
        for level in (0, 2) if op in having(traits.AlongAxis) and size == sizes[0] else (0,):
            yield from (Pin(palette, _call(setting, size, level)) for palette in kinds)
        if op in _IN_ROWS:  # cotangents on which each term of the rule is as large as the first
            yield Pin(rows.scattered, _call(setting, size), cotangent=palettes.positive)
            yield Pin(rows.scattered, _call(setting, size), echoes=True)


def _of_precision(setting: Setting) -> Iterator[Pin]:
    if setting.op in PRODUCTS:
        yield from _of_products(setting)
    elif setting.op in _ADDING:
        yield from _of_rows(setting)
    for call in _long(setting, 4097)[: 1 if setting.budget.is_one_shape else None]:
        yield Pin(rows.ones, call, cotangent=rows.ones)
        yield Pin(rows.absorbing, call, cotangent=rows.absorbing)
        yield Pin(rows.scattered, call)


@law(
    "op.precision",
    ops=[op for op in FORWARD_OPS if op in (*_ADDING, *REPEATS, *BINARY)],
    clauses=["bound.certificate", "bound.closed_form", "verdict.gross"],
    formats=_FROM_16_BITS,
    pins=_of_precision,
    effort=0,
)
def no_precision_is_lost(trial: Trial) -> None:
    """No operand, workspace or accumulator is narrower than it should be, at any size."""
    _exercise(trial)


def _many_rows(setting: Setting) -> Iterator[Pin]:
    """Powers of two, or nearly, so that a rounded count explains no gain."""
    op, is_narrow = setting.op, setting.dtype.bits == 16
    sizes: Sequence[Shape] = [(512, 32), (96, 512), (64, 4097)]
    if op in _IMAGES:
        sizes = [(2, 16, 16, 16, 16)]
    elif op in PRODUCTS:
        sizes = [(96, 32, 96)]
    elif op not in (*_IN_ROWS, *MEANS) or not is_narrow:
        sizes = sizes[:1]
    for size in sizes[: setting.budget.depth + 1]:
        yield Pin(rows.scattered, _call(setting, size, level=2 * (op in _IMAGES)))
    # One result tells nothing, and an enclosure is sharp enough for a sum.
    is_scalar = op not in SUMS and standard_calls(op, [])[0].result == ()
    if is_narrow and is_scalar and not setting.examiner.backend.is_ours:
        yield Pin(rows.scattered, _call(setting, (4, 8)), copies=160)


@law(
    "op.accuracy",
    ops=[op for op in FORWARD_OPS if op in (*_ADDING, *FUSED, *FUNCTIONS, "div")],
    clauses=[
        "accuracy.model",
        "accuracy.size",
        "accuracy.gain",
        "accuracy.rate",
        "verdict.evidence",
    ],
    formats=_FROM_16_BITS,
    pins=_many_rows,
    effort=0,
)
def errors_average_out(trial: Trial) -> None:
    """On drawn values, an op and its gradient err no more than rounding does, to either side."""
    _exercise(trial)


# Races


def _large(setting: Setting) -> list[Pin]:
    return [Pin(_telling(setting.op), _long(setting, _PAST_16_BITS)[0])]


@law(
    "op.repeats",
    ops=[*_ADDING, *having(traits.Selects, traits.AlongAxis)],
    clauses=["verdict.coverage"],
    formats=_FROM_16_BITS,
    pins=_large,
    effort=0,
)
def a_large_case_is_right_every_time(trial: Trial) -> None:
    """A large case is right each time that it is sent, as it would not be under a race."""
    y = trial.applied()[1]
    count = trial.setting.budget.repeats
    trial.repeat(trial.program([y]), count if trial.op in (*SUMS, *MEANS) else count // 2)


def _vast(dice: palettes.Dice) -> Array:
    """Scores whose last place is more than an exponential can hold."""
    exponent = min(dice.dtype.accumulator.precision + 12, dice.dtype.max_exponent - 1)
    return dice.words(dice.signs() * dice.significands() * 2.0**exponent)


@law(
    "logits.scaled",
    ops=_LOGITS,
    uses=["mul"],
    clauses=["verdict.gross", "convention.intermediates"],
    formats=_FROM_16_BITS,
    pins=lambda setting: [Pin(_vast), Pin(palettes.spread)],
    effort=0,
)
def scaled_scores_stay_finite(trial: Trial) -> None:
    """Scores may be scaled first: a compiler that fuses the two steps still gives no NaN."""
    valid = _call(trial.setting, (4, 9))
    trial.conforms([trial.step(valid.op, [trial.tensor(valid.shapes[0]) * 0.3])])
