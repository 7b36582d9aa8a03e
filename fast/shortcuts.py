"""The composites that have a quicker way, on large operands, than their composition in blocks."""

from collections.abc import Sequence

from gradlaw.fast import attention, layers, lookups
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import Fusions, fused_by
from gradlaw.spec.declaration import Composite
from gradlaw.spec.kernels import Fused

SHORTCUTS: Fusions = {
    "attention": attention.attention,
    "gelu": layers.gelu,
    "layer_norm": layers.norm,
    "put_at": lookups.put_at,
    "rms_norm": layers.norm,
    "softmax": layers.softmax,
    "sort": lookups.sort,
    "take_along": lookups.take_along,
}


def fuse(op: Composite, operands: Sequence[Array]) -> Fused[Array] | None:
    return fused_by(SHORTCUTS, op, operands)
