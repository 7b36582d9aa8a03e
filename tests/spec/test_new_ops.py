"""A composite takes its class, its export, its clause and a library's row, and nothing else."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import gradlaw as gl
from commands import GRADLAW

pytestmark = pytest.mark.slow

CLASSES = '''

class Swish(Elementwise, Widened):
    """x * sigmoid(beta * x)."""

    beta: float = 0.5

    def formula(self, x: Value) -> Value:
        return x * sigmoid(self.beta * x)


class Gated(Elementwise, Widened):
    """a * sigmoid(b) + c."""

    takes = "a[...], b[...], c[...]"

    def formula(self, a: Value, b: Value, c: Value) -> Value:
        return a * sigmoid(b) + c


swish = declare(Swish)
gated = declare(Gated)
'''
CLAUSES = "\n### `op.swish`\n\nA scaled `silu`.\n\n### `op.gated`\n\nA gate.\n"
ROWS = '"swish": "{x} * torch.sigmoid({beta} * {x})", "gated": "{a} * torch.sigmoid({b}) + {c}",'
NEW = ["--op", "swish,gated", "--dtype", "f32", "--jobs", "1"]


@pytest.fixture
def package(tmp_path):
    copy = shutil.copytree(Path(gl.__file__).parent, tmp_path / "site" / "gradlaw")
    for name, more in (("spec/ops/activations.py", CLASSES), ("spec/ops.md", CLAUSES)):
        (copy / name).write_text((copy / name).read_text("utf-8") + more, "utf-8")
    edit(copy, '"silu":', f'{ROWS} "silu":')
    return copy


def edit(package, old, new):
    table = package / "backends" / "libraries" / "torch.py"
    table.write_text(table.read_text("utf-8").replace(old, new), "utf-8")


def run(package, *arguments, status=0):
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run([*GRADLAW, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_it_gets_laws_bounds_vectors_a_lock_and_a_snippet(package):
    for backend in ("fast", "torch"):
        run(package, "check", backend, *NEW, "--budget", "quick", "--json", "report.json")
        results = json.loads(Path("report.json").read_text())["results"]
        judged = {(x["law"], x["op"]) for x in results if x["verdict"] in ("exact", "allowed")}
        assert judged >= {
            (f"op.{x}", op) for x in ("value", "gradient") for op in ("swish", "gated")
        }
    run(package, "vectors", "-o", "vectors", *NEW[:4])
    run(package, "run", "vectors", "--backend", "reference")
    run(package, "lock", "torch", "-o", "torch.lock", *NEW)
    assert tomllib.loads(Path("torch.lock").read_text())["cases"]
    assert "7 results: 7 unchanged" in run(package, "gate", "torch", "--lock", "torch.lock")

    edit(package, "({beta} * {x})", "(1.001 * {beta} * {x})")
    assert "FAILED: swish" in run(package, "gate", "torch", "--lock", "torch.lock", status=1)
    said = run(package, "check", "torch", *NEW, "--law", "op.value", status=1)
    assert "torch.sigmoid(1.001 * " in said
