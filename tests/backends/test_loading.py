"""From a name to a backend: how a command is split, and what loading leaves as it was."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import gradlaw as gl
from gradlaw.backends import loader

SETTINGS_STAY = """
import jax, mlx.core as mx, numpy as np, torch
import gradlaw as gl

def settings():
    of_torch = torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()
    return dict(jax.config.values), of_torch, np.geterr(), mx.default_device()

x = {"dtype": "float64", "shape": [], "data": [0.1]}
step = {"out": "y", "op": "neg", "args": ["x"]}
case = {"gradlaw": 1, "inputs": {"x": x}, "steps": [step], "outputs": ["y"]}
before = settings()
for name in ("jax", "jax:jit", "torch", "numpy", "mlx", "onnxruntime"):
    assert gl.run(gl.adapter(name), case)["y"].tolist() == -0.1, name
    assert settings() == before, name
assert jax.numpy.asarray(np.ones(1)).dtype == "float32"
"""


@pytest.mark.slow
def test_an_adapter_leaves_its_callers_settings(monkeypatch):
    monkeypatch.delenv("JAX_ENABLE_X64", raising=False)
    done = subprocess.run([sys.executable, "-c", SETTINGS_STAY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("system", "command", "words"),
    [
        ("nt", r'"C:\Program Files\b.exe"', [r"C:\Program Files\b.exe"]),
        ("nt", r'b.exe --in="D:\a b" "" \\host\#1', ["b.exe", r"--in=D:\a b", "", r"\\host\#1"]),
        ("nt", r"C:\Users\O'Neil\b.exe -v", [r"C:\Users\O'Neil\b.exe", "-v"]),
        ("posix", r"""'my b' a\ b "c d" #1""", ["my b", "a b", "c d", "#1"]),
    ],
)
def test_a_command_is_split_by_its_systems_rules(system, command, words, monkeypatch):
    monkeypatch.setattr(loader, "os", SimpleNamespace(name=system, path=os.path, environ={}))
    monkeypatch.setattr(loader, "ProcessBackend", lambda name, command, **options: command)
    assert loader.load(f"cmd:{command}") == words


def test_a_path_whose_quotes_the_shell_took_is_one_word(tmp_path):
    program = tmp_path / "my backend"
    program.touch()
    assert loader.files_named_by(f"cmd:{program}") == [Path(program)]


@pytest.mark.parametrize(
    ("backend", "absent", "advice"),
    [
        ("mlx", "mlx", r'pip install "mlx\[cpu\]"`.* gradlaw\[mlx\]'),
        ("onnxruntime", "onnx", r"pip install onnx`.* gradlaw\[onnxruntime\]"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(backend, absent, advice, monkeypatch):
    monkeypatch.setattr(loader, "find_spec", lambda name: None if name == absent else name)
    with pytest.raises(gl.BadRequest, match=f"{absent} is not installed.*{advice}"):
        gl.adapter(backend)
