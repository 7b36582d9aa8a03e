"""Every law. Importing this package fills the catalogue, the most telling laws first."""

# ruff: noqa: I001
from gradlaw.laws.catalogue import sums, broadcasts, selection, literals, each_op, adjoints
from gradlaw.laws.catalogue import algebra, invariants, fused, derivatives, refusals, windows
from gradlaw.laws.catalogue import at_scale, methods, programs, myths
from gradlaw.laws.search.law import LAWS

__all__ = [
    "LAWS",
    "adjoints",
    "algebra",
    "at_scale",
    "broadcasts",
    "derivatives",
    "each_op",
    "fused",
    "invariants",
    "literals",
    "methods",
    "myths",
    "programs",
    "refusals",
    "selection",
    "sums",
    "windows",
]  # fmt: skip
