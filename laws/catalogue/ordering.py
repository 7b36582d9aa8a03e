"""Sorting is a stable permutation, and a position names the element that a selection picks."""

from itertools import pairwise
from math import inf

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.formats import Format
from gradlaw.spec.words import Words


def _with_ties(setting: Setting) -> list[Pin]:
    tying = (palettes.ties, palettes.specials, palettes.zeros, palettes.integers)
    return [Pin(palette) for palette in tying[: setting.budget.pinned]]


def _row(trial: Trial) -> Term:
    """Libraries sort a short row by insertion, which is stable whatever they promise."""
    return trial.tensor((trial.draw.choice((40, 5, 2, 17, 70, 130)),))


def _height(dtype: Format, word: int) -> float:
    return inf if dtype.is_nan(word) else dtype.ordinal(word)


def _order(trial: Trial, positions: Term) -> list[int]:
    order = list(trial.words(positions).integers())
    trial.holds(sorted(order) == list(range(len(order))), "The positions are no permutation.")
    return order


@law("argsort.stable", ops=["argsort"], clauses=["op.argsort"], pins=_with_ties, effort=0.2)
def a_stable_ascending_permutation(trial: Trial) -> None:
    """`argsort` names each position once. The elements rise along it, with NaNs last, and equal
    ones keep their order."""
    x = _row(trial)
    order, words = _order(trial, ops.argsort(x, axis=0)), trial.inputs[x.name].unpack()
    for a, b in pairwise(order):
        rises = (_height(x.dtype, words[a]), a) < (_height(x.dtype, words[b]), b)
        trial.holds(rises, f"Element {a} comes before element {b}.")


@law(
    "sort.permutes",
    ops=["sort"],
    uses=["argsort"],
    clauses=["op.sort", "op.argsort"],
    formats=palettes.ROOMY,
    pins=_with_ties,
    effort=0.2,
)
def sorting_only_moves_words(trial: Trial) -> None:
    """`sort` gives x's words in the order of `argsort`, and each cotangent goes back to the
    position that its element came from."""
    x = _row(trial)
    y, labels = ops.sort(x, axis=0), range(1, x.shape[0] + 1)
    cotangent = trial.given(Words.of_numbers(x.dtype, x.shape, labels), "g")
    gradient = trial.grad(y, cotangent, x) if trial.lists("grad") else None
    order, words = _order(trial, ops.argsort(x, axis=0)), trial.inputs[x.name].unpack()
    trial.same(y, Words.pack(x.dtype, x.shape, (words[at] for at in order)))
    if gradient is not None:
        returned = sorted(labels, key=lambda label: order[label - 1])
        trial.same(gradient, Words.of_numbers(x.dtype, x.shape, returned))


def _state_position(position: str, selection: str) -> None:
    def names_the_winner(trial: Trial) -> None:
        x = _row(trial)
        found, winner = (getattr(ops, op)(x, axis=0) for op in (position, selection))
        (at,), words = trial.words(found).integers(), trial.inputs[x.name].unpack()
        trial.same(winner, Words.pack(x.dtype, (), words[at : at + 1]))
        earlier = {_height(x.dtype, word) for word in words[:at]}
        trial.holds(_height(x.dtype, words[at]) not in earlier, "An earlier element ties with it.")

    names_the_winner.__doc__ = f"`{position}` names the first element that `{selection}` equals."
    state = law(
        f"{position}.picks",
        ops=[position],
        uses=[selection],
        clauses=[f"op.{position}", f"op.{selection}", "selection.ties"],
        formats=palettes.ROOMY,
        pins=_with_ties,
        effort=0.1,
    )
    state(names_the_winner)


_state_position("argmax_along", "max_along")
_state_position("argmin_along", "min_along")
