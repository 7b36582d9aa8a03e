"""The ordered matrix product. Each output is one fold of rounded products, over ascending k.

The methods add the products of stacks of matrices into a contiguous total, in the accumulator's
format. A product's two factors may change places, because only a NaN's payload could tell.
"""

from collections.abc import Callable
from math import isqrt, prod

import numpy as np

from gradlaw.fast import jit, tuning
from gradlaw.fast.arrays import FORMAT_OF, NUMPY_TYPES, Array, finish, widen
from gradlaw.fast.blocks import blocks, spans
from gradlaw.fast.folds import ordered_fold
from gradlaw.fast.self_tests import (
    ACCUMULATORS,
    identical,
    running_total,
    self_test,
    telling_terms,
)
from gradlaw.spec.formats import Format

Method = Callable[[Array, Array, Array], None]


def matmul(a: Array, b: Array, *, repeats: int = 1, dtype: Format | None = None) -> Array:
    """`repeats` says how many such products the caller has, for the choice of a method.

    With a `dtype` for the result, the operands may be of any formats that have its accumulator.
    """
    batch, (rows, inner), columns = a.shape[:-2], a.shape[-2:], b.shape[-1]
    dtype, work = dtype or FORMAT_OF[a.dtype], prod(batch) * rows * inner * columns
    if not work:
        return np.zeros((*batch, rows, columns), NUMPY_TYPES[dtype])
    if columns < min(rows, tuning.SHORT_ROW) and work > tuning.FEW:  # every method runs along rows
        return matmul(b.mT, a.mT, repeats=repeats, dtype=dtype).mT
    is_wide = min(a.itemsize, b.itemsize) >= 4
    side = isqrt(tuning.PANEL)
    height, width = min(rows, side), min(columns, 2 * side + 1)  # so no span has one column
    depth = tuning.PANEL // max(height, width)
    method: Method = _add_in_layers
    if jit.pays(work * repeats if columns >= tuning.SHORT_ROW else 0, tuning.JIT_PRODUCTS):
        method = jit.kernels().add_products
    # einsum cannot go on from a total, so it needs all of k at once: too much, if it is widened.
    # With one column, k would be its inner loop, which keeps several partial sums.
    elif columns > 1 and (is_wide or inner <= 4 * depth) and einsum_keeps_order():
        method, depth = _add_by_einsum, inner
    if work <= tuning.BLOCK:
        return _block_product(method, a, b, depth, dtype)
    result = np.empty((*batch, rows, columns), NUMPY_TYPES[dtype])
    largest = max(rows * inner, inner * columns, rows * columns)
    for matrices in blocks(batch, tuning.BLOCK // largest):
        for across in spans(columns, width):
            for down in spans(rows, height):
                left, right = a[*matrices, down], b[*matrices, :, across]
                result[*matrices, down, across] = _block_product(method, left, right, depth, dtype)
    return result


def carry_on(total: Array, a: Array, b: Array) -> None:
    """Folds further terms into a product's contiguous totals. All are float32 or float64."""
    stacks = [x.reshape(-1, *x.shape[-2:]) for x in (total, a, b)]
    is_compiled = jit.pays(total.size * a.shape[-1], tuning.JIT_PRODUCTS)
    (jit.kernels().add_products if is_compiled else _add_in_layers)(*stacks)


def _block_product(method: Method, a: Array, b: Array, depth: int, dtype: Format) -> Array:
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    left, right = a.reshape(-1, rows, inner), b.reshape(-1, inner, columns)
    total = np.zeros((len(left), rows, columns), NUMPY_TYPES[dtype.accumulator])
    for run in spans(inner, depth):
        method(total, widen(left[:, :, run]), widen(right[:, run]))
    return finish(total, dtype).reshape(*a.shape[:-1], columns)


def _add_by_einsum(total: Array, left: Array, right: Array) -> None:
    """For a total that is still +0.0."""
    total += _einsum(left, right)


def _einsum(left: Array, right: Array) -> Array:
    # With contiguous operands the inner loop runs along a row: total[i] += left[i, k] * right[k].
    operands = np.ascontiguousarray(left), np.ascontiguousarray(right)
    return np.asarray(np.einsum("bik,bkj->bij", *operands))


@self_test
def einsum_keeps_order() -> bool:
    """It fails where numpy fuses the multiplication with the addition, as builds for ARM may."""
    for dtype in ACCUMULATORS:
        for count, rows, inner, columns in ((1, 1, 70, 2), (2, 3, 40, 5), (1, 5, 30, 131)):
            left = telling_terms((count, rows, inner), dtype)
            right = telling_terms((count, inner, columns), dtype)
            if not identical(
                _einsum(left, right), running_total(left[..., None] * right[:, None], 2)
            ):
                return False
    return True


def _add_in_layers(total: Array, left: Array, right: Array) -> None:
    """The plain method: one layer of products for each k."""
    for block in blocks(total.shape, tuning.BLOCK // 2):
        matrices, down, across = block
        running = total[block]
        columns = left[matrices, down].transpose(2, 0, 1)[..., None]
        rows = right[matrices, :, across].transpose(1, 0, 2)[:, :, None]
        depth = tuning.BLOCK // running.size
        if depth < 8:
            products = np.empty(running.shape, running.dtype)
            for column, row in zip(columns, rows, strict=True):
                running += np.multiply(column, row, out=products)
            continue
        for run in spans(len(rows), depth):  # few outputs: take many k at once
            layers = columns[run] * rows[run]
            layers[0] += running
            running[...] = ordered_fold(layers, 0)
