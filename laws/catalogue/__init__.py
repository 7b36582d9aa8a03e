"""Every law. Importing this package fills the catalogue, the most telling laws first."""

# ruff: noqa: I001
from gradlaw.laws.catalogue import sums, broadcasts, selection, literals, each_op, adjoints
from gradlaw.laws.catalogue import algebra, normalising, derivatives, programs, myths
from gradlaw.laws.checking.law import LAWS

__all__ = [
    "LAWS", "adjoints", "algebra", "broadcasts", "derivatives", "each_op", "literals", "myths",
    "normalising", "programs", "selection", "sums",
]  # fmt: skip
