"""The recipes of masks, indices and other integers. As with all recipes, none may ever change."""

from collections.abc import Callable

import numpy as np

from gradlaw.fast.arrays import NUMPY_TYPES, Array, to_words
from gradlaw.files.row_recipes import Dice
from gradlaw.spec.words import Words

_EDGES = 21


def _mask(dice: Dice) -> Array:
    """Scattered, in runs, causal, all true, or with rows that are all false."""
    scattered, cut = dice.roll(2) == 0, dice.row_roll(dice.length, 1)
    patterns = [scattered, dice.along <= cut, dice.along >= cut, dice.along <= dice.row_numbers]
    patterns += [scattered | (dice.along == cut), np.array(True)]
    patterns += [scattered & (dice.row_numbers % 3 != 1)]
    return np.asarray(patterns[dice.whole % len(patterns)])


def _edge_integers(dice: Dice) -> Array:
    """Where a float, a narrower integer or the kind itself runs out. Too long a one wraps."""
    largest, bits = dice.dtype.largest, dice.dtype.bits
    powers = [2**n + 1 for n in (8, 11, 24, 31, 53)]
    numbers = [
        0,
        1,
        -1,
        2,
        -3,
        2**24,
        2**53,
        largest,
        ~largest,
        largest - 1,
        257 * 2**bits // 1024 + 1,
    ]
    return np.array([*numbers, *powers, *(-power for power in powers)], np.int64)


RECIPES: dict[str, Callable[[Dice], Array]] = {
    "mask": _mask,
    "truths": lambda dice: dice.roll(2),
    "small": lambda dice: dice.roll(7) - 3,
    "edges": lambda dice: _edge_integers(dice)[
        dice.positions // _EDGES ** min(dice.operand, 1) % _EDGES
    ],
    "specials": lambda dice: dice.pick(_edge_integers(dice)),
    "any_word": lambda dice: dice.raw.view(np.int64),
}


def expanded(recipe: str, dice: Dice) -> Words:
    return _filled(dice, RECIPES[recipe](dice) if dice.size else np.array(0))


def indices(dice: Dice, extent: int, ignored: int | None, *, from_end: bool) -> Words:
    """Anywhere, sorted, in runs either way, or among the last three. A third may be `ignored`."""
    anywhere = (dice.raw % np.uint64(extent)).view(np.int64)
    in_order = np.sort(anywhere, axis=None).reshape(dice.shape)
    patterns = [anywhere, in_order, dice.positions, ~dice.positions, anywhere, ~(anywhere % 3)]
    found = patterns[dice.whole % len(patterns)] % extent - extent * dice.roll(2, 7) * from_end
    return _filled(dice, found if ignored is None else np.where(dice.roll(3, 6), found, ignored))


def _filled(dice: Dice, values: Array) -> Words:
    return to_words(np.broadcast_to(values, dice.shape).astype(NUMPY_TYPES[dice.dtype]))
