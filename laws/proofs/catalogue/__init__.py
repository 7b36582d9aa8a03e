"""Every proof. Importing this package fills the catalogue, and does not need z3."""

# The slowest come first, so that the jobs end together.
# ruff: noqa: I001
from gradlaw.laws.proofs.catalogue import half_precision, rounding, tricks, shapes, pooling, sums
from gradlaw.laws.proofs.catalogue import sum_to_size, adjoints, selection, moves, declarations
from gradlaw.laws.proofs.catalogue import decisions, conventions, bounds, layer_bounds, verdicts
from gradlaw.laws.proofs.catalogue import protocol
from gradlaw.laws.proofs.proof import PROOFS

__all__ = [
    "PROOFS", "adjoints", "bounds", "conventions", "decisions", "declarations", "half_precision",
    "layer_bounds", "moves", "pooling", "protocol", "rounding", "selection", "shapes",
    "sum_to_size", "sums", "tricks", "verdicts",
]  # fmt: skip
