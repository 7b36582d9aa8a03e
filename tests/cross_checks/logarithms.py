"""Checks float64 `log` against MPFR on a file of hex floats, such as CORE-MATH's `log.wc`."""

import sys
from pathlib import Path

import numpy as np

from cross_checks.test_mpfr import agree

if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    inputs = [float.fromhex(line) for line in lines if line and line[0] != "#"]
    assert inputs, "the file holds no input"
    agree("log", np.array(inputs))
    print(f"reference and fast agree with MPFR on all {len(inputs):,} inputs")
