"""Every law. Importing this package fills the catalogue, the most telling laws first."""

# ruff: noqa: I001, F401
from gradlaw.laws.catalogue import sums, broadcasts, selection, literals, each_op, adjoints
from gradlaw.laws.catalogue import algebra, invariants, masks, ordering, fused, derivatives
from gradlaw.laws.catalogue import refusals, windows, tangents, invariance, accelerators
from gradlaw.laws.catalogue import fma, sizes, kinds, layouts, precision, methods, programs, myths
from gradlaw.laws.search.law import LAWS

__all__ = ["LAWS"]
