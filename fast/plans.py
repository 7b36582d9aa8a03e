"""Evaluates deferred values in little memory, by choosing the passes and their blocks.

The best block holds whole rows and fits the cache. Where no block can, as with one long row, the
small values on the way, such as the row's sum, are computed first by passes of their own.
"""

from collections.abc import Sequence
from math import prod
from typing import cast

import numpy as np

from gradlaw.fast import jit, tuning
from gradlaw.fast.arrays import Array
from gradlaw.fast.deferred import Node, ancestry
from gradlaw.fast.float_mode import require_ieee_mode
from gradlaw.fast.passes import Cost, Pass, fold_of
from gradlaw.spec.ops.elementwise import Function
from gradlaw.spec.ops.matrices import Matmul
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.traits import Indexed, Sums


@np.errstate(all="ignore")
def evaluate(results: Sequence[Node]) -> list[Array]:
    require_ieee_mode()
    leaves = [node for node in ancestry(results, pending=False) if node.op is None]
    budget = sum(node.bytes_of(node.shape) for node in (*leaves, *results))
    for node in list(ancestry(results)):
        _announce(node)
        if isinstance(node.op, Indexed):  # its regions depend on the indices' values
            _compute([node.operands[1]], budget)
    # The small ones go first: the sums that they leave behind serve the large ones too.
    for shape in sorted({node.shape for node in results}, key=lambda shape: (prod(shape), shape)):
        _compute([node for node in results if node.shape == shape], budget)
    return [cast("Array", node.array) for node in results]


def _announce(node: Node) -> None:
    """Loads numba for work that is worth it as a whole, although no block would be."""
    size = prod(node.operands[0].shape)
    if isinstance(node.op, Matmul):
        jit.pays(size * node.shape[-1], tuning.JIT_PRODUCTS)
    elif isinstance(node.op, Function) and node.dtype.bits == 32:
        jit.pays(size, tuning.JIT_ELEMENTS)
    elif isinstance(node.op, Sums):
        jit.pays(size if prod(node.shape) >= 8 else 0, tuning.JIT_TERMS)


def _compute(nodes: Sequence[Node], budget: int) -> None:
    """`budget` is the bytes of the operands and the results."""
    for node in nodes:
        if node.array is None and (fold := fold_of(node)):
            _carry_out(fold, budget)
    if pending := [node for node in nodes if node.array is None]:
        _carry_out(Pass(pending), budget)


def _carry_out(task: Pass, budget: int) -> None:
    # Small blocks take longer to plan than to compute, and large ones leave the cache.
    least = max(16 * tuning.CHUNK, min(budget, 4 * tuning.PANEL))
    cached, roomy = max(min(budget // 4, 8 * tuning.PANEL), least), max(budget * 2 // 3, least)
    undivided = task.cost(task.space)
    for limit in sorted({cached, roomy}):
        block, cost = _block(task, undivided, limit)
        if cost.held <= limit and cost.work <= 2 * undivided.work:
            return task.run(block)
    small = [
        node
        for node in ancestry(task.nodes)
        if node not in task.nodes
        and node.bytes_of(node.shape) <= max(budget // 16, 4 * tuning.CHUNK)
    ]
    for node in small:
        _compute([node], budget)
    return _carry_out(task, budget) if small else task.run(block)


def _block(task: Pass, cost: Cost, limit: int) -> tuple[Shape, Cost]:
    """Cuts the space until a block is within the limit, or until cutting no longer helps."""
    block = task.space
    while cost.held > limit and (smaller := _cut(task, block, cost, limit)):
        block, cost = smaller
    return block, cost


def _cut(task: Pass, block: Shape, cost: Cost, limit: int) -> tuple[Shape, Cost] | None:
    """The first axis that repeats almost no work, cut far enough; or else the best one, halved."""

    def divided(axis: int, count: int) -> tuple[Shape, Cost]:
        smaller = replace_axis(block, axis, -(-block[axis] // count))
        return smaller, task.cost(smaller)

    def helps(option: tuple[Shape, Cost]) -> bool:
        return option[1].held <= 0.8 * cost.held

    axes = [axis for axis in range(len(block)) if task.may_cut(block, axis)]
    for axis in axes:
        option = divided(axis, -(-cost.held // limit))
        if helps(option) and option[1].work <= 1.25 * cost.work:
            return option
    halves = filter(helps, (divided(axis, 2) for axis in axes))
    return min(halves, key=lambda option: option[1].work, default=None)
