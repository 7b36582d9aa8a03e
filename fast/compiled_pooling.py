"""The loops of `max_pool`, compiled by numba. It is imported only for large work."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gradlaw.fast.arrays import Array
from gradlaw.fast.compiled import jitted

WINDOWS = 8
"""How many windows go side by side."""


def _winners_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """LLVM code for the windows from `first` on: each lane in turn, if it beats the best so far.

    numba's own loops would branch on each comparison, and the processor cannot guess the way.
    """
    values, winners, x, places = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:4], arguments, strict=False)
    )
    first, index = arguments[4], context.get_value_type(numba.intp)
    count, windows = cgutils.unpack_tuple(builder, places.shape)

    def vector_at(array: Any, offset: Any) -> Any:
        vector = ir.VectorType(array.data.type.pointee, WINDOWS)
        return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

    def lanes_at(offset: Any) -> tuple[Any, Any]:
        lanes = ir.VectorType(x.data.type.pointee, WINDOWS)(ir.Undefined)
        for at in range(WINDOWS):
            place = builder.load(builder.gep(places.data, [builder.add(offset, index(at))]))
            lane = builder.load(builder.gep(x.data, [builder.zext(place, index)]))
            lanes = builder.insert_element(lanes, lane, index(at))
        return lanes, builder.load(vector_at(places, offset), align=1)

    best, won = (cgutils.alloca_once_value(builder, each) for each in lanes_at(first))
    with cgutils.for_range(builder, count, start=index(1)) as lane:
        rivals, where = lanes_at(builder.add(builder.mul(lane.index, windows), first))
        top = builder.load(best)
        beats = builder.and_(
            builder.fcmp_unordered(">", rivals, top), builder.fcmp_ordered("ord", top, top)
        )
        builder.store(builder.select(beats, rivals, top), best)
        builder.store(builder.select(beats, where, builder.load(won)), won)
    builder.store(builder.load(best), vector_at(values, first), align=1)
    builder.store(builder.load(won), vector_at(winners, first), align=1)
    return context.get_dummy_value()


def _winners_typing(typer: Any, values: Any, winners: Any, x: Any, places: Any, first: Any) -> Any:
    return numba.void(values, winners, x, places, numba.intp), _winners_code


_find_some = intrinsic(_winners_typing)


@jitted
def find(result: Array, winners: Array, planes: Array, places: Array, start: int) -> None:
    """`places` is [lanes, windows], for at least `WINDOWS` of each plane's, from `start` on."""
    windows = places.shape[1]
    for plane in range(len(planes)):
        values, won, x = result[plane, start:], winners[plane, start:], planes[plane]
        for first in range(0, windows, WINDOWS):
            _find_some(values, won, x, places, min(first, windows - WINDOWS))


@jitted
def add_to_winners(result: Array, winners: Array, cotangent: Array, overlap: bool) -> None:
    """Where windows overlap, each row of them has its own sums first, as in the composition."""
    across = np.zeros(result.shape[1], result.dtype)
    for plane in range(len(result)):
        total = result[plane]
        total[:] = 0
        for row in range(winners.shape[1]):
            places, terms = winners[plane, row], cotangent[plane, row]
            for at in range(len(places) if overlap else 0):
                across[places[at]] += terms[at]
            for at in range(len(places)):
                place = places[at]
                value = total[place] + (across[place] if overlap else terms[at])
                total[place] = value if value == value else np.nan
                if overlap:
                    across[place] = 0
