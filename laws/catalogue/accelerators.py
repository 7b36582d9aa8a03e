"""Matrix units, storage formats and block formats."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import prod

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search import products
from gradlaw.laws.search.law import a_few, law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.families import PRODUCTS
from gradlaw.spec.formats import FORMATS, Format, float8_e5m2, float32, float64
from gradlaw.spec.ops import SCALE_ROUNDINGS, SCHEMES
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.shapes import Shape
from gradlaw.spec.units import UNITS
from gradlaw.spec.words import Words

_IN_A_UNIT = [dtype for dtype in FORMATS.values() if dtype is not float64]
_QUANTISED = [dtype for dtype in FORMATS.values() if dtype.bits >= 16]
_FINITE = (palettes.ordinary, palettes.spread, palettes.midpoints, palettes.ties, palettes.zeros)


def _any_words(trial: Trial, dtype: Format, shape: Shape) -> Term:
    drawn = palettes.draw_words(trial.values, palettes.any_word, float8_e5m2, shape, 0)
    return trial.given(Words.pack(dtype, shape, (x % (2 * dtype.sign_bit) for x in drawn.buffer)))


def _into_each_storage_format(setting: Setting) -> Iterator[Pin]:
    for dtype in setting.greeting.storage:
        some = (palettes.edges, palettes.midpoints, palettes.spread, palettes.ordinary)
        for palette in some[: max(setting.budget.pinned // 2, 1)]:
            yield Pin(palette, call("cast", (3 * palettes.EDGE_COUNT,), dtype=dtype))


@law(
    "cast.storage",
    ops=["cast"],
    clauses=["number.storage"],
    formats=_QUANTISED,
    pins=_into_each_storage_format,
    effort=0,
    needs_storage=True,
)
def casts_reach_every_storage_format(trial: Trial) -> None:
    """A number is rounded once to a storage format, and each of its words has its value."""
    valid = trial.call()
    valid.op(trial.tensor(valid.shapes[0]))
    ops.cast(_any_words(trial, valid.op.parameters["dtype"], (256,)), dtype=trial.dtype)
    trial.conforms()


@law(
    "product.kept",
    ops=PRODUCTS,
    clauses=["convention.matrix_unit", "convention.tf32", "bound.matrix_unit"],
    formats=_IN_A_UNIT,
    pins=lambda setting: [Pin(palettes.ordinary)],
    effort=0,
)
def a_unit_keeps_its_bits(trial: Trial) -> None:
    """Beside x and -x, a term as small as the profile's unit keeps is left, in some arrangement."""
    dtype = trial.dtype
    unit = trial.setting.examiner.profile.multiplier(trial.op, dtype).unit
    gap = min(unit.kept if unit else float32.fraction_bits, products.widest_gap(dtype))
    trios = [products.Trio([0], gap), *products.arrangements(gap)]
    side = 4 if trial.setting.is_ours else products.LEAST_SIDE
    program = products.on_the_diagonal(trial.op, dtype, trios, side)
    trial.heard = trial.hear(program)
    if isinstance(reply := trial.heard.reply, Outputs):
        alone, *beside = products.survivors(reply.values["y"], len(trios))
        lost = f"On the diagonal, a term {gap} bits below two that cancel is always lost."
        trial.holds(any(beside) or not alone, lost)


def _for_a_unit(
    trial: Trial, palette: palettes.Palette | None = None
) -> tuple[str, Term, Term, Term]:
    unit = trial.draw.choice([name for name, rows in UNITS.items() if trial.dtype in rows])
    m, n = trial.draw.integer(1, 3), trial.draw.integer(1, 2)
    k = UNITS[unit][trial.dtype].length * trial.draw.integer(1, 2) + trial.draw.integer(0, 3)
    a, b = trial.tensor((m, k), palette), trial.tensor((k, n), palette)
    return unit, a, b, trial.tensor((m, n), palette, dtype=float32)


@law("mma.value", ops=["mma"], clauses=["op.mma"], formats=_IN_A_UNIT)
def a_unit_gives_what_its_row_says(trial: Trial) -> None:
    """mma aligns, truncates and adds as its unit's row says, at zeros and special values too."""
    unit, *operands = _for_a_unit(trial)
    ops.mma(*operands, unit=unit)
    trial.conforms()


@law(
    "mma.blocks",
    ops=["mma"],
    uses=["narrow"],
    clauses=["op.mma"],
    formats=_IN_A_UNIT,
    pins=a_few,
    effort=0.25,
    of_the_spec=True,
)
def a_block_hands_on_only_its_sum(trial: Trial) -> None:
    """A product that is cut after a block, and carried on from that result, has the same words."""
    unit, a, b, c = _for_a_unit(trial)
    whole, cut = ops.mma(a, b, c, unit=unit), UNITS[unit][trial.dtype].length
    for start, length in ((0, cut), (cut, a.shape[1] - cut)):
        left, right = (ops.narrow(x, at, start, length) for x, at in ((a, 1), (b, 0)))
        c = ops.mma(left, right, c, unit=unit)
    trial.same(c, whole)


def _to_quantise(trial: Trial, *, any_scheme: bool) -> tuple[Term, dict[str, str]]:
    """Finite values. Another backend gets whole blocks, in the schemes whose words OCP fixes."""
    greeting, is_ours = trial.setting.greeting, trial.setting.is_ours
    listed = {*greeting.dtypes, *greeting.storage}
    names = [x for x, scheme in SCHEMES.items() if scheme.is_mx or (any_scheme and is_ours)]
    name = trial.values.choice([x for x in names if listed >= {*SCHEMES[x][:2]}] or names)
    named = {"scheme": name}
    if SCHEMES[name].is_mx and "quantize_blocks.scale_rounding" in greeting.extras:
        named["scale_rounding"] = trial.values.choice(SCALE_ROUNDINGS)
    shape = (2, trial.draw.choice((33, 5, 32)) if is_ours else 64)
    palette = trial.palette if trial.palette in _FINITE else trial.values.choice(_FINITE)
    words = palettes.draw_words(trial.values, palette, trial.dtype, shape, 0)
    finite = (x if trial.dtype.is_finite(x) else trial.dtype.largest for x in words.unpack())
    return trial.given(Words.pack(trial.dtype, shape, finite)), named


def _dequantised(parts: tuple[Term, ...]) -> Term:
    return ops.dequantize_blocks(*parts, dtype=float64)


@law(
    "blocks.quantize",
    ops=["quantize_blocks"],
    clauses=["op.quantize_blocks", "convention.scale_rounding"],
    formats=_QUANTISED,
    effort=0.25,
)
def blocks_get_the_scales_of_their_scheme(trial: Trial) -> None:
    """Each block gets its scheme's scale, and each element is rounded once under that."""
    x, named = _to_quantise(trial, any_scheme=True)
    ops.quantize_blocks(trial.tensor(x.shape) if trial.setting.is_ours else x, **named)
    trial.conforms()


@law(
    "blocks.dequantize",
    ops=["dequantize_blocks"],
    clauses=["op.dequantize_blocks"],
    formats=_QUANTISED,
    pins=a_few,
    effort=0.25,
)
def elements_are_scaled_exactly(trial: Trial) -> None:
    """Each result is an element times its block's scale, rounded once, for any words."""
    x, named = _to_quantise(trial, any_scheme=True)
    scheme = SCHEMES[named["scheme"]]
    scales = _any_words(trial, scheme.scales, scheme.shape_of_scales(x.shape))
    ops.dequantize_blocks(_any_words(trial, scheme.elements, x.shape), scales, dtype=trial.dtype)
    trial.conforms()


_of_both = replace(
    law("", ["quantize_blocks"], ["op.quantize_blocks", "op.dequantize_blocks"]),
    uses=["dequantize_blocks"],
    formats=_QUANTISED,
    pins=a_few,
    effort=0.25,
    of_the_spec=True,
)


@replace(_of_both, name="blocks.again")
def quantising_again_changes_nothing(trial: Trial) -> None:
    """In the MX schemes, dequantised values come through another round as they are."""
    x, named = _to_quantise(trial, any_scheme=False)
    once = _dequantised(ops.quantize_blocks(x, **named))
    trial.same(_dequantised(ops.quantize_blocks(once, **named)), once)


@replace(_of_both, name="blocks.error")
def the_error_is_half_a_spacing(trial: Trial) -> None:
    """The error is at most half an element's spacing times the scale, and what saturation cuts."""
    x, named = _to_quantise(trial, any_scheme=True)
    elements, scales, *overall = parts = ops.quantize_blocks(x, **named)
    result, length, dtype = _dequantised(parts), SCHEMES[named["scheme"]].length, elements.dtype
    trial.holds(all(map(scales.dtype.is_finite, trial.words(scales).unpack())), "A scale is NaN.")
    steps = [x * prod(trial.exact(each)[0] for each in overall) for x in trial.exact(scales)]
    for at, (given, got) in enumerate(zip(trial.exact(x), trial.exact(result), strict=True)):
        row, column = divmod(at, x.shape[1])
        step = steps[row * scales.shape[1] + column // length]
        held = min(abs(given), exact_value(dtype, dtype.largest) * step)
        binades = range(dtype.min_exponent, dtype.max_exponent + 1)
        exponent = max(e for e in binades if e == binades[0] or Fraction(2) ** e * step <= held)
        allowed = Fraction(2) ** (exponent - dtype.precision) * step + (abs(given) - held)
        trial.holds(abs(got - given) <= allowed, f"Element {at} is further off than that.")


@replace(_of_both, name="blocks.independent", uses=["narrow"])
def a_block_sees_no_other(trial: Trial) -> None:
    """Given the tensor's scale, a block has the same words alone as beside others."""
    x, named = _to_quantise(trial, any_scheme=True)
    elements, scales, *overall = ops.quantize_blocks(x, **named)
    length = min(SCHEMES[named["scheme"]].length, x.shape[1])

    def first_block(y: Term, length: int) -> Term:
        return ops.narrow(ops.narrow(y, 0, 1, 1), 1, 0, length)

    alone = ops.quantize_blocks(
        first_block(x, length), tensor_scale=next(iter(overall), None), **named
    )
    beside = first_block(elements, length), first_block(scales, 1)
    for own, other in zip(alone, beside, strict=False):
        trial.same(own, other)
