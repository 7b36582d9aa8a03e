"""What numerical results are known to depend on, beside the backend's own code."""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np

from gradlaw.version import __version__
from gradlaw.workers.tasks import core_count

_PACKAGES = (
    "numpy",
    "ml_dtypes",
    "torch",
    "triton",
    "jax",
    "jaxlib",
    "tinygrad",
    "mlx",
    "onnxruntime",
)
# A closed list, because the rest of a CI job's environment holds its secrets.
_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE"),
    *("MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA", "ONEDNN_DEFAULT_FPMATH_MODE"),
    *("ATEN_CPU_CAPABILITY", "NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES", "XLA_FLAGS"),
    *("JAX_DEFAULT_MATMUL_PRECISION", "CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE"),
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
)
_VECTOR_FEATURES = ("avx", "amx", "fma", "f16c", "sse4", "asimd", "sve", "bf16", "i8mm")


def _processor() -> dict[str, str]:
    described: dict[str, str] = {}
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
            name, _, value = line.partition(":")
            described.setdefault(name.strip(), value.strip())
    flags = described.get("flags", described.get("Features", "")).split()
    features = [flag for flag in flags if flag.startswith(_VECTOR_FEATURES)]
    return {
        "processor": described.get("model name") or platform.processor(),
        "features": " ".join(
            sorted(features or np.show_config("dicts")["SIMD Extensions"].get("found", []))
        ),
    }


def environment() -> dict[str, str]:
    found = {
        "gradlaw": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "libc": " ".join(platform.libc_ver()).strip(),
        "threads": str(core_count()),
        **_processor(),
        **{name: os.environ.get(name, "") for name in _VARIABLES},
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return {name: value for name, value in sorted(found.items()) if value}


def differences(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    lines = []
    for name in sorted({*then, *now}):
        before, after = then.get(name, "not set"), now.get(name, "not set")
        if before != after and name == "features" and name in then and name in now:
            old, new = set(before.split()), set(after.split())
            changed = [*(f"-{x}" for x in sorted(old - new)), *(f"+{x}" for x in sorted(new - old))]
            lines.append(f"{name}: {' '.join(changed)}")
        elif before != after:
            lines.append(f"{name}: was {before}, is {after}")
    return lines
