"""In an unsafe processor mode `fast` refuses, and `reference` still answers."""

import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import ctypes, ctypes.util
import gradlaw as gl

def results(on):
    tiny, third = gl.tensor(tiny_values, gl.float32, on=on), 1 / gl.tensor([3, -3], on=on)
    return [y.words for y in (tiny * 0.5, gl.exp(tiny - 100), gl.cast(tiny, gl.float64), third)]

tiny_values = [2.0**-126, 2.0**-148]
before = results("fast")
{switch}
assert results("reference") == before
try:
    results("fast")
except gl.UnsafeFloatMode as error:
    print(error)
"""
FLUSH = "import torch; assert torch.set_flush_denormal(True)"
UPWARD = {"x86_64": 0x800, "aarch64": 0x400000, "arm64": 0x400000}.get(platform.machine())
ROUND_UP = f"assert ctypes.CDLL(ctypes.util.find_library('m')).fesetround({UPWARD}) == 0"


@pytest.mark.skipif(UPWARD is None, reason="the modes of this processor are not known")
@pytest.mark.parametrize(
    ("switch", "message"),
    [(FLUSH, "flush-to-zero is on"), (ROUND_UP, "does not round to nearest")],
    ids=["flush to zero", "round upward"],
)
def test_fast_refuses_and_reference_answers(switch, message):
    command = [sys.executable, "-c", SCRIPT.format(switch=switch)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert message in done.stdout
