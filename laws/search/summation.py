"""Recovers the order in which a backend sums.

Among ones, a huge value and its negative absorb every one that meets either of them before they
meet each other. So the ones that survive tell how many terms lie under that meeting point.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from gradlaw.backends.base import Backend, BackendFailure, ask
from gradlaw.laws.generators.calls import call
from gradlaw.spec.cases import Outputs
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import float_of
from gradlaw.spec.words import Words

TERMS = 64
# It absorbs 64 ones even in an accumulator of 113 bits, and float32 holds it.
_HUGE = 2.0**125

Tree = int | tuple["Tree", "Tree"]


class _NoTree(Exception):
    pass


def _chain(trees: Sequence[Tree]) -> Tree:
    return reduce(lambda left, right: (left, right), trees)


def _first(tree: Tree) -> int:
    return tree if isinstance(tree, int) else min(map(_first, tree))


def _canonical(tree: Tree) -> Tree:
    """Addition commutes, so the side that holds the earlier term is put on the left."""
    if isinstance(tree, int):
        return tree
    left, right = sorted(map(_canonical, tree), key=_first)
    return left, right


def _subtrees(tree: Tree) -> set[Tree]:
    return {tree} if isinstance(tree, int) else {tree} | _subtrees(tree[0]) | _subtrees(tree[1])


def _halves(terms: Sequence[int]) -> Tree:
    middle = len(terms) // 2
    return (_halves(terms[:middle]), _halves(terms[middle:])) if middle else terms[0]


def recover_tree(terms: Sequence[int], under_meeting: Callable[[int, int], int]) -> Tree:
    """Grows the tree outward from its first term."""
    first, *others = terms
    siblings: dict[int, list[int]] = {}
    for other in others:
        siblings.setdefault(under_meeting(first, other), []).append(other)
    tree: Tree = first
    size = 1
    for met, group in sorted(siblings.items()):
        size += len(group)
        if met != size:
            raise _NoTree
        tree = (tree, recover_tree(group, under_meeting))
    return tree


def describe(tree: Tree, count: int) -> str:
    terms, parts = range(count), _subtrees(tree)
    named = {
        "left to right": _chain(terms),
        "right to left": _canonical(_chain(terms[::-1])),
        "pairwise": _halves(terms),
    }
    for name, known in named.items():
        if tree == known:
            return name
    for k in range(2, count // 2 + 1):
        if all(_chain(terms[lane::k]) in parts for lane in range(k)):
            return f"{k} lanes"
    for k in range(count // 2, 1, -1):
        if all(_chain(terms[start : start + k]) in parts for start in terms[::k]):
            return f"blocks of {k}"
    return "the tree " + repr(tree).replace(", ", "+")


def summation_order(backend: Backend, dtype: Format) -> str | None:
    """How the backend sums 64 terms, or None if it offers no sum that could tell."""
    sums = (call("sum"), call("sum_along", axis=0), call("sum_to_size", shape=()))
    listed = [
        op for op, _ in (*sums, call("reduce_to", shape=())) if op.name in backend.greeting.ops
    ]
    if not listed or dtype.bits < 32:
        return None

    def under_meeting(i: int, j: int) -> int:
        planted = {i: _HUGE, j: -_HUGE}
        x = Words.of_numbers(dtype, (TERMS,), (planted.get(at, 1) for at in range(TERMS)))
        reply = ask(backend, Program({"x": x}, (Step.of("y", listed[0], ("x",)),), ("y",)))
        y = reply.values.get("y") if isinstance(reply, Outputs) else None
        survivors = float_of(y.dtype, y.unpack()[0]) if y and y.size == 1 else -1
        if survivors not in range(TERMS - 1):
            raise _NoTree
        return TERMS - int(survivors)

    try:
        if all(under_meeting(0, other) == 2 for other in (1, 2, TERMS - 1)):
            return "exact or compensated"
        return describe(recover_tree(range(TERMS), under_meeting), TERMS)
    except _NoTree:
        return "no fixed tree of additions"
    except BackendFailure:
        return None
