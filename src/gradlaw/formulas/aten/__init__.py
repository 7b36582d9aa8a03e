"""torch's aten ops. Importing this package fills the one table."""

from gradlaw.formulas.aten import (
    attention,
    factories,
    indexing,
    layers,
    losses,
    moves,
    norms,
    optimizers,
    pointwise,
    reductions,
)
from gradlaw.formulas.aten.table import Entry, entry_for

__all__ = [
    "Entry",
    "attention",
    "entry_for",
    "factories",
    "indexing",
    "layers",
    "losses",
    "moves",
    "norms",
    "optimizers",
    "pointwise",
    "reductions",
]
