"""Integers and bools: as an op's numbers, as what `cast` gives, and as indices that are large."""

from collections.abc import Iterator

from gradlaw.laws.catalogue.designed import call_of, long_calls_of
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.palettes import EDGE_COUNT
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Layouts, Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.families import FORWARD_OPS, having
from gradlaw.spec.formats import DTYPES, KINDS, float16, float32, int64
from gradlaw.spec.ops import OPS
from gradlaw.spec.ops.elementwise import Binary
from gradlaw.spec.traits import Indexed
from gradlaw.spec.words import Words


def _of_kinds(setting: Setting) -> Iterator[Pin]:
    """A library may take its integers through a float, or through 32 bits."""
    standard = standard_calls(setting.op, [setting.dtype])[0]
    some = (palettes.edges, palettes.ties, palettes.any_word, palettes.specials)
    yield from (Pin(palette, standard) for palette in some[: max(setting.budget.pinned // 2, 1)])
    if setting.op in having(Binary):
        yield Pin(palettes.edges, call(setting.op, (EDGE_COUNT,), 1.0))
    if setting.budget.depth and not setting.budget.is_one_shape:
        yield Pin(palettes.specials, long_calls_of(setting, 4097)[0])
        transposed = Layouts("transposed", "sliced")
        yield Pin(palettes.specials, call_of(setting, (35, 38)), layouts=transposed)


@law(
    "op.kinds",
    ops=[op for op in FORWARD_OPS if OPS[op].kinds and op != "cast"],
    clauses=["number.kinds"],
    formats=list(KINDS.values()),
    pins=_of_kinds,
    effort=0.2,
)
def whole_numbers_are_exact(trial: Trial) -> None:
    """On integers and bools an op gives exactly the words of its clause, however large they are."""
    trial.applied()
    trial.conforms()


def _to_and_fro(setting: Setting) -> Iterator[Pin]:
    greeting = setting.greeting
    some = (palettes.edges, palettes.halves, palettes.any_word)
    others = greeting.kinds if setting.dtype.is_float else (*greeting.dtypes, *greeting.kinds)
    for palette in some[: 1 + 2 * (setting.budget.pinned > 6)]:
        for other in others:
            yield Pin(palette, call("cast", (3 * EDGE_COUNT,), dtype=other))


@law(
    "cast.kinds",
    ops=["cast"],
    clauses=["number.kinds", "op.cast"],
    formats=list(DTYPES.values()),
    pins=_to_and_fro,
    effort=0,
)
def casts_reach_every_kind(trial: Trial) -> None:
    """An integer is rounded once to a format, and a float is truncated to an integer."""
    valid = trial.call()
    other = valid.op.parameters["dtype"]
    ops.cast(trial.tensor(valid.shapes[0]), dtype=other)
    ops.cast(trial.tensor(valid.shapes[0], dtype=other), dtype=trial.dtype)
    trial.conforms()


@law(
    "index.far",
    ops=[op for op in having(Indexed) if OPS[op].arity == 2],
    uses=["pad"],
    clauses=["shape.index"],
    formats=[float16, float32],
    pins=lambda setting: [Pin(palettes.counting)],
    effort=0,
)
def an_index_is_never_rounded(trial: Trial) -> None:
    """The first row that the table's own format cannot count to is read like any other."""
    is_short = trial.setting.budget.top < 16  # such a budget cannot afford 2^24 rows
    far = 2 ** (float16 if is_short else trial.dtype).precision + 1
    ends = trial.given(Words.of_numbers(trial.dtype, (3,), [1, 2, 3]))
    table = ops.pad(ends, axis=0, start=far - 1, extent=far + 2)
    kind = int64 if int64 in trial.kinds or not trial.kinds else trial.kinds[-1]
    index = trial.given(Words.of_numbers(kind, (1,), [far]), "i")
    trial.conforms([trial.step(call(trial.op, axis=0).op, [table, index])])
