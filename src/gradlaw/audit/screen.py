"""Looks at every element of a large result, to choose those that the judge must see.

It gives no verdict. It computes the result again, roughly, and finds where the two differ most.
"""

from collections.abc import Sequence

import numpy as np

from gradlaw.audit.claims import Claim
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of, finish, widen
from gradlaw.fast.kernels import FAST, FastKernels
from gradlaw.laws.bounds.blas import product
from gradlaw.laws.judge.distances import differs
from gradlaw.laws.search.pieces import (
    MOST_AT_ONCE,
    Arrays,
    Counts,
    Cutter,
    Piece,
    evaluated,
    part_of,
)
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.shapes import Shape, with_rank
from gradlaw.spec.traits import Contracts

Index = tuple[int, ...]

_SHORTEST_RUN = 128
_BY_NUMPY = ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "pow")


class _Rough(FastKernels):
    """Sums in numpy's order, and numpy's functions."""

    def _run_quietly(self, op: Primitive, operands: Sequence[Array]) -> Array:
        if op.name in _BY_NUMPY:
            return finish(getattr(np, op.name)(*map(widen, operands)), FORMAT_OF[operands[0].dtype])
        if op.name in ("matmul", "sum_along", "reduce_to"):
            return finish(
                _summed(*map(widen, operands), **op.parameters), FORMAT_OF[operands[0].dtype]
            )
        return super()._run_quietly(op, operands)


def _summed(x: Array, *other: Array, axis: int | None = None, shape: Shape = ()) -> Array:
    if other or axis is not None:
        return product(x, *other) if other else np.asarray(x.sum(axis))
    axes = tuple(at for at, n in enumerate(with_rank(shape, x.ndim)) if n != x.shape[at])
    return np.asarray(x.sum(axes).reshape(shape))


_ROUGH = _Rough()


def screened(cutter: Cutter) -> Counts:
    """Elementwise work is quickest inside a cache, and a product in large blocks."""
    has_products = any(isinstance(step.declaration, Contracts) for step in cutter.steps)
    return cutter.counts(2**23 if has_products else 2**19, shortest=_SHORTEST_RUN)


def suspects(claim: Claim, inputs: Arrays, actual: Array) -> list[Index]:
    """None if every word is the same. For a quick claim they are compared with the spec's own."""
    cutter, kernels = claim.cutter, FAST if claim.is_quick else _ROUGH
    if "screen" not in claim.plans:
        claim.plans["screen"] = list(cutter.pieces(screened(cutter)))
    best: dict[int, tuple[float, Index]] = {}
    for piece in claim.plans["screen"]:
        steps, parts = cutter.cut(inputs, piece)
        ours, theirs = evaluated(steps, parts, cutter.name, kernels), part_of(actual, piece)
        other = differs(bits_of(ours), bits_of(theirs), FORMAT_OF[actual.dtype])
        for test, (score, at) in enumerate(_furthest(ours, theirs, other) if other.any() else ()):
            if test not in best or score > best[test][0]:
                own = map(int, np.unravel_index(at, other.shape))
                best[test] = score, tuple(n + piece.get(a, [0])[0] for a, n in enumerate(own))
    return list(dict.fromkeys(index for _, index in best.values()))


def _furthest(ours: Array, theirs: Array, other: Array) -> list[tuple[float, int]]:
    """Beside the piece's own scale, beside the element's, and the first that differs at all."""
    first = (0.0, int(other.argmax()))
    if not FORMAT_OF[ours.dtype].is_float:
        return [first] * 3
    sizes, gaps = np.abs(widen(ours)).ravel(), np.abs(widen(theirs) - widen(ours)).ravel()
    usual = sizes.mean()
    if not np.isfinite(usual + gaps.max()):
        is_lost = other.ravel() & ~np.isfinite(gaps) & ~np.ravel(np.isnan(ours) & np.isnan(theirs))
        if is_lost.any():
            return [(np.inf, int(is_lost.argmax()))] * 2 + [first]
        sizes, gaps = (np.nan_to_num(x, posinf=0) for x in (sizes, gaps))
        usual = sizes.mean(dtype=np.float64)
    sizes += np.finfo(sizes.dtype).tiny
    scores = (gaps / (sizes + usual), gaps / sizes)
    return [*((float(x[at]), int(at)) for x in scores for at in [x.argmax()]), first]


def sample(cutter: Cutter, counts: Counts, wanted: Sequence[Index], seed: int) -> Piece:
    """Both ends of every free axis, the slices of the wanted elements, and some drawn ones."""
    dice = np.random.default_rng(seed)

    def with_these(indices: Sequence[Index]) -> dict[int, set[int]]:
        cut = (axis for axis, count in counts.items() if count < cutter.shape[axis])
        return {axis: {0, cutter.shape[axis] - 1, *(x[axis] for x in indices)} for axis in cut}

    def is_affordable(indices: Sequence[Index]) -> bool:
        grown = {axis: max(len(x), counts[axis]) for axis, x in with_these(indices).items()}
        return cutter.cost(grown) <= 3 * cutter.cost(counts)

    kept = next(wanted[:n] for n in (3, 2, 1) if n == 1 or is_affordable(wanted[:n]))
    slices = with_these(kept)
    for axis, chosen in slices.items():
        more = max(counts[axis] - len(chosen), 0)
        chosen.update(dice.choice(cutter.shape[axis], more, replace=False).tolist())
    if cutter.cost({axis: len(chosen) for axis, chosen in slices.items()}) > MOST_AT_ONCE:
        slices = {axis: {kept[0][axis] if kept else 0} for axis in slices}
    return {axis: np.array(sorted(chosen)) for axis, chosen in slices.items()}
