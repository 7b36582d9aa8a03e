"""The ordered fold and the ordered matrix product, compiled by numba.

Each output is still one chain of additions in ascending order. The speed comes from running many
chains side by side. No fast-math flag is set, so LLVM may neither reorder nor fuse.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gradlaw.fast.arrays import Array

# A tile of outputs stays in registers: with AVX2, these take 12 of the 16.
_TILE_ROWS, _TILE_BYTES = 6, 64


def jitted(loop: Callable[..., Any], signatures: Any = None) -> Any:
    """With no signatures, it is compiled at its first call, and so never if it is not used."""
    try:
        return numba.njit(signatures, nogil=True, error_model="numpy", cache=True)(loop)
    except (RuntimeError, OSError):  # there is nowhere to keep the cache
        return numba.njit(signatures, nogil=True, error_model="numpy")(loop)


def _compiled(total_rank: int, operands: int) -> Callable[[Callable[..., None]], Any]:
    """Compiles a function of a total and rank-3 operands, for float32 and float64."""
    signatures = [
        numba.void(
            numba.types.Array(scalar, total_rank, "C"),
            *[numba.types.Array(scalar, 3, "C", readonly=True)] * operands,
        )
        for scalar in (numba.float32, numba.float64)
    ]
    return partial(jitted, signatures=signatures)


@_compiled(total_rank=1, operands=1)
def add_terms(total: Array, terms: Array) -> None:
    """Folds terms[:, c, :] into total[c], in row-major order, eight chains at a time."""
    layers, chains, length = terms.shape
    for layer in range(layers):
        rows = terms[layer]
        for c in range(0, chains - 7, 8):
            t0, t1, t2, t3, t4, t5, t6, t7 = total[c : c + 8]
            for k in range(length):
                t0 += rows[c, k]
                t1 += rows[c + 1, k]
                t2 += rows[c + 2, k]
                t3 += rows[c + 3, k]
                t4 += rows[c + 4, k]
                t5 += rows[c + 5, k]
                t6 += rows[c + 6, k]
                t7 += rows[c + 7, k]
            for offset, running in enumerate((t0, t1, t2, t3, t4, t5, t6, t7)):
                total[c + offset] = running
        for c in range(chains - chains % 8, chains):
            running = total[c]
            for k in range(length):
                running += rows[c, k]
            total[c] = running


def _tile_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """LLVM code for `total[top : top + 6, column : column + width] += left[top : top + 6] @ panel`.

    numba has no vector type, and its loop vectoriser would keep the running totals in memory.
    """
    total_type, left_type, panel_type, index, _ = signature.args
    total, left, panel = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:3], arguments, strict=False)
    )
    top, column = arguments[3:]
    itemsize = total_type.dtype.bitwidth // 8
    vector = ir.VectorType(context.get_value_type(total_type.dtype), _TILE_BYTES // itemsize)

    def address(kind: Any, array: Any, *position: Any) -> Any:
        return cgutils.get_item_pointer(context, builder, kind, array, position)

    def vector_at(*place: Any) -> Any:
        return builder.bitcast(address(*place), vector.as_pointer())

    def repeated(scalar: Any) -> Any:
        lane = ir.IntType(32)
        first = builder.insert_element(vector(ir.Undefined), scalar, lane(0))
        return builder.shuffle_vector(first, first, ir.VectorType(lane, vector.count)(None))

    # A row past the end repeats the last one, and stores the same words again.
    height, depth = cgutils.unpack_tuple(builder, left.shape)
    last = builder.sub(height, context.get_constant(index, 1))
    rows = [builder.add(top, context.get_constant(index, row)) for row in range(_TILE_ROWS)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    outputs = [vector_at(total_type, total, row, column) for row in rows]
    totals = [cgutils.alloca_once_value(builder, builder.load(x, align=itemsize)) for x in outputs]
    with cgutils.for_range(builder, depth) as k:
        start = vector_at(panel_type, panel, k.index, context.get_constant(index, 0))
        factors = builder.load(start, align=itemsize)
        for row, running in zip(rows, totals, strict=True):
            factor = repeated(builder.load(address(left_type, left, row, k.index)))
            products = builder.fmul(factor, factors)
            builder.store(builder.fadd(builder.load(running), products), running)
    for output, running in zip(outputs, totals, strict=True):
        builder.store(builder.load(running), output, align=itemsize)
    return context.get_dummy_value()


def _tile_typing(typer: Any, total: Any, left: Any, panel: Any, top: Any, column: Any) -> Any:
    return numba.void(total, left, panel, numba.intp, numba.intp), _tile_code


_add_tile = intrinsic(_tile_typing)


@_compiled(total_rank=3, operands=2)
def _add_tiles(total: Array, left: Array, right: Array) -> None:
    count, depth, columns = right.shape
    width = _TILE_BYTES // total.itemsize
    panel = np.zeros((depth, width), total.dtype)
    for matrix in range(count):
        outputs, rows = total[matrix], left[matrix]
        for column in range(0, columns, width):
            for k in range(depth):
                source = right[matrix, k, column : column + width]
                for lane in range(len(source)):
                    panel[k, lane] = source[lane]
            for top in range(0, len(rows), _TILE_ROWS):
                _add_tile(outputs, rows, panel, top, column)


def add_products(total: Array, left: Array, right: Array) -> None:
    """Folds the products of two stacks of matrices into `total`, over ascending k."""
    count, rows, columns = total.shape
    spare = -columns % (_TILE_BYTES // total.itemsize)
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    if not spare:
        _add_tiles(total, left, right)
        return
    whole_tiles = np.zeros((count, rows, columns + spare), total.dtype)
    whole_tiles[..., :columns] = total
    _add_tiles(whole_tiles, left, right)
    total[...] = whole_tiles[..., :columns]
