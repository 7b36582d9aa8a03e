"""Runs an example in a process of its own, under settings that must not change its words."""

import os
import subprocess
import sys

from numpy._core._multiarray_umath import __cpu_dispatch__

NO_SIMD = {"NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__), "GRADLAW_JIT": "off"}


def threads(count):
    names = ("OMP", "OPENBLAS", "MKL", "NUMBA")
    return {f"{name}_NUM_THREADS": str(count) for name in names}


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout
