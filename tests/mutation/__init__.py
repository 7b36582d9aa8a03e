"""Tests the laws and the spec's examples on mutants of spec/, reference/ and fast/."""
