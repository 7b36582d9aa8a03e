"""Precision at real sizes: by inputs that have one answer, and by measuring errors."""

from collections.abc import Iterator, Sequence

from gradlaw.fast.arrays import Array
from gradlaw.laws.catalogue.designed import (
    ADDING,
    FROM_16_BITS,
    IMAGES,
    IN_ROWS,
    LOGITS,
    call_of,
    exercise,
    long_calls_of,
    telling,
)
from gradlaw.laws.generators import designs, palettes, rows
from gradlaw.laws.generators.designs import sizes_of
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import traits
from gradlaw.spec.families import (
    BINARY,
    DECISIONS,
    FORWARD_OPS,
    FUNCTIONS,
    FUSED,
    MEANS,
    PRODUCTS,
    REPEATS,
    SUMS,
    having,
)
from gradlaw.spec.shapes import Shape

_TRANSFORMERS = (128, 3072, 768)
_ROWS: Sequence[Shape] = ((8, 130), (4, 4099), (12, 24), (6, 1000))


def _of_products(setting: Setting) -> Iterator[Pin]:
    is_image, depth = setting.op in IMAGES, setting.budget.depth
    sizes = [(64, 64, 64), (64, 4100, 64), (260, 257, 259)]
    calls = [call_of(setting, size) for size in sizes[: 1 + 2 * (depth > 1)] if not is_image]
    for level in (1, 0, 3)[: depth + 1] if is_image else ():
        calls += [call_of(setting, x, level) for x in designs.IMAGE_SIZES[-2:][: 1 + (depth > 2)]]
    for call in calls:
        yield Pin(rows.one_term_first, call, cotangent=rows.one_term)
        yield Pin(rows.scattered, call)
    yield Pin(rows.far_from_one, calls[0])
    yield Pin(rows.one_term_second, calls[0], cotangent=rows.one_term)
    if depth >= 2 and not is_image:
        yield Pin(rows.scattered, call_of(setting, (520, 515, 517)), is_forward=True)
        yield Pin(rows.scattered, call_of(setting, _TRANSFORMERS), is_forward=depth == 2)


def _of_rows(setting: Setting) -> Iterator[Pin]:
    op, kinds = setting.op, [rows.one_term, rows.two_terms, rows.absorbing]
    if op in IN_ROWS:
        kinds = [rows.on_an_offset, rows.peaked, rows.outliers, rows.all_tiny]
        kinds += [rows.masked, rows.masked_in_front] * (op in LOGITS)
    sizes = _ROWS if op not in IMAGES else sizes_of(op)[1:3]
    if op in SUMS and standard_calls(op, [])[0].result == ():  # one rounding shows only by luck
        yield Pin(rows.two_terms, call_of(setting, (2, 4)), copies=32, is_forward=True)
    for size in sizes[: setting.budget.depth + 1]:
        for level in (0, 2) if op in having(traits.AlongAxis) and size == sizes[0] else (0,):
            yield from (Pin(palette, call_of(setting, size, level)) for palette in kinds)
        if op not in LOGITS and size == sizes[0]:
            yield Pin(rows.far_from_one, call_of(setting, size))
        if op in IN_ROWS:  # cotangents on which each term of the rule is as large as the first
            yield Pin(rows.scattered, call_of(setting, size), cotangent=palettes.positive)
            yield Pin(rows.scattered, call_of(setting, size), echoes=True)


def _of_precision(setting: Setting) -> Iterator[Pin]:
    if telling(setting.op) is palettes.near_one:
        yield from (Pin(palettes.near_one, call_of(setting, size)) for size in _ROWS)
        return
    if setting.op in PRODUCTS:
        yield from _of_products(setting)
    elif setting.op in ADDING:
        yield from _of_rows(setting)
    for call in long_calls_of(setting, 4097)[: 1 if setting.budget.is_one_shape else None]:
        yield Pin(rows.ones, call, cotangent=rows.ones)
        if setting.budget.depth:
            yield Pin(rows.absorbing, call, cotangent=rows.absorbing)
            yield Pin(rows.scattered, call)


@law(
    "op.precision",
    ops=[op for op in FORWARD_OPS if op in (*ADDING, *REPEATS, *BINARY) and op not in DECISIONS],
    clauses=["bound.certificate", "bound.closed_form", "verdict.gross"],
    formats=FROM_16_BITS,
    pins=_of_precision,
    varies=True,
    effort=0,
)
def no_precision_is_lost(trial: Trial) -> None:
    """No operand, workspace or accumulator is narrower than it should be, at any size."""
    exercise(trial)


def _many_rows(setting: Setting) -> Iterator[Pin]:
    """Powers of two, or nearly, so that a rounded count explains no gain."""
    op, is_narrow = setting.op, setting.dtype.bits == 16
    sizes: Sequence[Shape] = [(512, 32), (96, 512), (64, 4097)]
    if op in IMAGES:
        sizes = [(2, 16, 16, 16, 16)]
    elif op in PRODUCTS:
        sizes = [(96, 32, 96)]
    elif op not in (*IN_ROWS, *MEANS) or not is_narrow:
        sizes = [sizes[0], (130, 1030)][: 1 + (op in ADDING and setting.budget.depth > 1)]
    palette = palettes.near_one if telling(op) is palettes.near_one else rows.scattered
    for size in sizes[: setting.budget.depth + 1]:
        yield Pin(palette, call_of(setting, size, level=2 * (op in IMAGES)))
    # One result tells nothing, and an enclosure is sharp enough for a sum.
    is_scalar = op not in SUMS and standard_calls(op, [])[0].result == ()
    if is_narrow and is_scalar and not setting.budget.is_brief and not setting.is_ours:
        yield Pin(rows.scattered, call_of(setting, (4, 8)), copies=160)


@law(
    "op.accuracy",
    ops=[op for op in FORWARD_OPS if op in (*ADDING, *FUSED, *FUNCTIONS, "div")],
    clauses=[
        "accuracy.model",
        "accuracy.size",
        "accuracy.gain",
        "accuracy.rate",
        "verdict.evidence",
        "bound.stated",
    ],
    formats=FROM_16_BITS,
    pins=_many_rows,
    varies=True,
    effort=0,
)
def errors_average_out(trial: Trial) -> None:
    """On drawn values, an op and its gradient err no more than rounding does, to either side."""
    exercise(trial)


def _vast(dice: palettes.Dice) -> Array:
    """Scores whose last place is more than an exponential can hold."""
    exponent = min(dice.dtype.accumulator.precision + 12, dice.dtype.max_exponent - 1)
    return dice.words(dice.signs() * dice.significands() * 2.0**exponent)


@law(
    "logits.scaled",
    ops=LOGITS,
    uses=["mul"],
    clauses=["verdict.gross", "convention.intermediates"],
    formats=FROM_16_BITS,
    pins=lambda setting: [Pin(_vast), Pin(palettes.spread)],
    effort=0,
)
def scaled_scores_stay_finite(trial: Trial) -> None:
    """Scores may be scaled first: a compiler that fuses the two steps still gives no NaN."""
    valid = call_of(trial.setting, (4, 9))
    trial.conforms([trial.step(valid.op, [trial.tensor(valid.shapes[0]) * 0.3])])
