"""Proofs about the shipped code: `symbols/` runs it on unknowns, and `catalogue/` states them."""
