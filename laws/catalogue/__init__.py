"""Every law. Importing this package fills the catalogue, the most telling laws first."""

# ruff: noqa: I001
from gradlaw.laws.catalogue import sums, broadcasts, selection, literals, each_op, adjoints
from gradlaw.laws.catalogue import algebra, invariants, fused, derivatives, refusals, windows
from gradlaw.laws.catalogue import methods, programs, myths
from gradlaw.laws.search.law import LAWS

__all__ = [
    "LAWS",
    "adjoints",
    "algebra",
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
