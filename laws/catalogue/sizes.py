"""Every op at every length, and large cases sent many times."""

from collections.abc import Iterator

from gradlaw.laws.catalogue.designed import (
    ADDING,
    FROM_16_BITS,
    IMAGES,
    LIGHT,
    call_of,
    exercise,
    long_calls_of,
    telling,
)
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.fixed_calls import ladder
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import traits
from gradlaw.spec.families import (
    FORWARD_OPS,
    FUNCTIONS,
    FUSED,
    MAXIMA,
    MEANS,
    PRODUCTS,
    SUMS,
    UNARY,
    having,
)
from gradlaw.spec.ops import OPS, Attention, Matmul, ProdAlong, Ranking
from gradlaw.spec.shapes import Shape

_SHORT_TAILS = range(31, 39)
_ORDERING = (*MAXIMA, *having(Ranking), *having(traits.Rearranges, traits.AlongAxis))
_WINNING = tuple(op for op in _ORDERING if op not in having(traits.Elementwise))
# Past the largest float16 and the largest 16-bit index.
_PAST_16_BITS = 70_001


def _ragged(setting: Setting) -> Iterator[Pin]:
    """Several axes long at once, as blocked kernels need, with every remainder in 8 on each."""
    for r in range(8):
        a, b, c = r, (r + 3) % 8, (3 * r + 5) % 8
        size: Shape = (32 + b, 64 + a) if setting.op not in PRODUCTS else (64 + a, 64 + b, 64 + c)
        size = (1, 8 + a, 8 + b, 8 + c, 16 + b) if setting.op in IMAGES else size
        yield Pin(telling(setting.op), call_of(setting, size, level=2 * (r % 2) * (len(size) > 3)))


def _rare_values(op: str) -> list[Palette]:
    # A long row may be ordered by its words, which tell NaNs and zeros apart by their signs.
    of_order = [palettes.ties, palettes.negative, palettes.specials]
    special = of_order if op in _ORDERING else [palettes.one_infinity]
    special += [rows.one_zero] * (op in having(ProdAlong))
    return [palettes.one_nan, palettes.ordinary, palettes.runs, *special]


def _at_the_end(op: str, rung: int) -> list[Palette]:
    if op in _ORDERING:
        return [rows.ending_high, rows.ending_in_nan]
    if op in having(ProdAlong) and rung % 3 == 0:
        return [rows.one_zero]
    return [(rows.ending_in_infinity, rows.ending_in_nan)[rung % 2]] * (op in ADDING)


def _is_sent(length: int, depth: int) -> bool:
    if depth > 2 or length == 17:
        return True
    is_a_long_tail = length > 4000 or length % 8 not in (0, 7)
    return (depth > 0 and length in _SHORT_TAILS) or (depth == 2 and is_a_long_tail)


def _up_the_ladder(setting: Setting, depth: int) -> Iterator[Pin]:
    usual, rare = telling(setting.op), _rare_values(setting.op)
    for rung, length in enumerate(ladder(min(setting.budget.top, 12))):
        if not _is_sent(length, depth):
            continue
        first, *rest = long_calls_of(setting, length)
        # Where it would take too long, the other axes take turns.
        turn = [rest[rung % len(rest)]] if rest and (depth > 2 or rung % 3 == 0) else []
        others = rest if depth > 2 and length in _SHORT_TAILS else turn
        yield from (Pin(usual, each) for each in (first, *others))
        if length in _SHORT_TAILS or (setting.op in _WINNING and depth >= 2):
            yield from (Pin(palette, first) for palette in _at_the_end(setting.op, rung))
        if depth > 2 and rung % 2:
            yield Pin(rare[rung // 2 % len(rare)], (first, *turn)[-(rung // 2 % 2)])


def _past_the_ladder(setting: Setting, depth: int) -> Iterator[Pin]:
    budget, op = setting.budget, setting.op
    usual, rare = telling(op), _rare_values(op)
    for index, each in enumerate(
        long_calls_of(setting, 4097)[: 1 if budget.is_one_shape else None]
    ):
        count = budget.pinned // 3 if index == 0 or op in _ORDERING else 1
        yield from (Pin(palette, each) for palette in (usual, *rare[:count]))
    if budget.top < 16:
        return
    for power in (13, 14, 15) if depth > 2 else ():
        calls = long_calls_of(setting, 2**power + 1)
        yield Pin(usual, calls[power % len(calls)])
    first, *rest = long_calls_of(setting, _PAST_16_BITS)
    is_dear = op in (*FUSED, *IMAGES)
    yield from (Pin(usual, each) for each in (first, *rest * (depth > 2 or not is_dear)))
    yield from [Pin(x, first) for x in (rows.ones, *_at_the_end(op, 0))] * (op in _ORDERING)
    if budget.top > 16:  # past a grid of 65,535 blocks, where that is cheap to judge
        is_dear |= (
            op in (*FUNCTIONS, *PRODUCTS, *set(MAXIMA) - {*_WINNING}) or len(OPS[op].declared) > 1
        )
        longest = long_calls_of(setting, 2 ** (budget.top - 3 * is_dear) + 3)[0]
        kinds = [usual, *[rows.scattered] * (op in SUMS), *[rows.ending_high] * (op in _WINNING)]
        yield from (Pin(palette, longest, is_forward=True) for palette in kinds)


def _attending_to_itself(setting: Setting, depth: int) -> Iterator[Pin]:
    """As many queries as keys, so that the diagonal meets the end of a block; and one query."""
    yield Pin(telling(setting.op), call(setting.op, (1, 4), (5, 4), (5, 4), causal=True))
    lengths = [n for n in ladder(7) if n % 8 in (7, 0, 1)] if depth > 1 else [17, 65]
    for length in (*lengths, *[257] * (depth > 2)):
        if length <= setting.budget.longest:
            yield Pin(telling(setting.op), call(setting.op, *[(length, 4)] * 3, causal=True))


def _every_size(setting: Setting) -> Iterator[Pin]:
    op, depth = setting.op, setting.budget.depth
    depth -= op in LIGHT and depth == 2
    if op in having(Attention) and not setting.budget.is_one_shape:
        yield from _attending_to_itself(setting, depth)
    yield from _up_the_ladder(setting, depth)
    if depth >= 2 and op not in UNARY:
        yield from _ragged(setting)
    if depth and op in having(Matmul):  # more matrices than one launch takes
        yield from (Pin(telling(op), call(op, (n, 2, 3), (n, 3, 2))) for n in (67, 4099))
    if depth and op in having(traits.AlongAxis):  # a kernel for each of the last, first and inner
        for level, rank in ((0, 2), (2, 2), (3, 3)):
            yield Pin(telling(op), call_of(setting, (37, 261), level, rank))
    yield from _past_the_ladder(setting, depth)


@law(
    "op.sizes", ops=FORWARD_OPS, clauses=["verdict.sizes"], pins=_every_size, effort=0, varies=True
)
def size_changes_nothing(trial: Trial) -> None:
    """An op and its gradient mean the same at every length of every axis."""
    exercise(trial)


def _large(setting: Setting) -> list[Pin]:
    valid = long_calls_of(setting, _PAST_16_BITS)[0]
    if any(isinstance(x, tuple) and len(x) > 8 for x in valid.op.parameters.values()):
        valid = long_calls_of(setting, 4097)[0]  # a long list of indices is slow to send
    return [Pin(telling(setting.op), valid)]


@law(
    "op.repeats",
    ops=[*ADDING, *having(traits.Selects, traits.AlongAxis)],
    clauses=["verdict.coverage"],
    formats=FROM_16_BITS,
    pins=_large,
    effort=0,
)
def a_large_case_is_right_every_time(trial: Trial) -> None:
    """A large case is right each time that it is sent, as it would not be under a race."""
    y = trial.applied()[1]
    count = trial.setting.budget.repeats
    trial.repeat(trial.program([y]), count if trial.op in (*SUMS, *MEANS) else count // 2)
