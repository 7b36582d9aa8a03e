"""Each self-test notices the change that it guards against, and the words then stay the same."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import folds, functions, jit, self_tests, sums, tuning

pytestmark = pytest.mark.slow


def pairwise_subtraction(patch):
    patch.setattr(folds, "subtract_fold", lambda x, axis: np.asarray(x.sum(axis)))


def fused_einsum(patch):
    def einsum(subscripts, left, right):
        total = np.zeros((*left.shape[:2], right.shape[2]), left.dtype)
        for k in range(left.shape[2]):  # in order, but the product is not rounded to float32
            total[...] = total + left[:, :, k, None].astype(float) * right[:, None, k]
        return total

    patch.setattr(np, "einsum", einsum)


def backward_add_at(patch):
    def at(total, indices, terms):
        np.add.at(total, indices[::-1], terms[::-1])

    patch.setattr(sums, "np", SimpleNamespace(**{**vars(np), "add": SimpleNamespace(at=at)}))


def single_precision_libm(patch):
    patch.setitem(functions._ESTIMATES, "exp", lambda x: np.exp(x) * (1 + 2.0**-26))


def reordering_numba(patch):
    def add_products(total, left, right):
        total += left[..., ::-1] @ right[:, ::-1]

    def add_terms(total, terms):
        total += terms.sum((0, 2))

    compiled = SimpleNamespace(add_terms=add_terms, add_products=add_products)
    patch.setattr(jit, "kernels", lambda: compiled)
    for size in ("JIT_PRODUCTS", "JIT_ONCE_LOADED"):
        patch.setattr(tuning, size, 1)


def pooled(x):
    return gl.grad(lambda x: gl.sum(gl.exp(gl.max_pool(x, 5, 1))))(gl.reshape(x, (1, 1, 20, 20)))


CHANGES = {
    "subtraction_keeps_order": (pairwise_subtraction, lambda x: [gl.sum(x), gl.sum_along(x, 1)]),
    "einsum_keeps_order": (fused_einsum, lambda x: [x @ x]),
    "add_at_keeps_order": (backward_add_at, lambda x: [gl.scatter(x, 0, [0] * 20, 1), pooled(x)]),
    "libm_is_close": (single_precision_libm, lambda x: [gl.exp(x), x**3]),
    "numba_keeps_order": (reordering_numba, lambda x: [x @ x]),
}


@pytest.mark.parametrize("name", self_tests.SELF_TESTS)
def test_a_self_test_guards_the_words(name, draw, monkeypatch):
    change, function = CHANGES[name]
    x = draw.dense((20, 20), gl.float32, "ordinary")
    wanted = [y.words for y in function(gl.tensor(x, on="reference"))]
    monkeypatch.delenv("GRADLAW_JIT", raising=False)
    monkeypatch.setattr(self_tests, "OUTCOMES", {name: True})
    change(monkeypatch)
    assert [y.words for y in function(x)] != wanted
    self_tests.OUTCOMES.clear()
    assert [y.words for y in function(x)] == wanted
    assert self_tests.OUTCOMES[name] is False


@pytest.mark.parametrize("name", sorted({*self_tests.SELF_TESTS} - {"einsum_keeps_order"}))
def test_a_self_test_passes_here(name):
    """einsum may rightly fail, on a processor for which numpy fuses."""
    with np.errstate(all="ignore"):
        assert self_tests.SELF_TESTS[name]()


def python(script, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "GRADLAW_JIT"}
    command = [sys.executable, "-c", f"import sys, numpy as np, gradlaw as gl\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, env=inherited | variables)


PRODUCT = """
x = gl.tensor(np.ones(({0}, {0}), np.float32))
print(float(gl.sum(gl.sum_along(x @ x, 1) / {0})), sys.modules.get("numba") is not None)
"""


@pytest.mark.parametrize(
    ("side", "mode", "loads"), [(256, "", False), (512, "", True), (512, "off", False)]
)
def test_numba_loads_only_for_large_work(side, mode, loads):
    done = python(PRODUCT.format(side), GRADLAW_JIT=mode)
    assert (done.stdout, done.stderr) == (f"{side * side}.0 {loads}\n", "")


def test_a_missing_numba_is_no_error_unless_it_is_demanded():
    script = "sys.modules['numba'] = None" + PRODUCT.format(512)
    done = python(script)
    assert (done.stdout, done.stderr) == ("262144.0 False\n", "")
    assert "pip install numba" in python(script, GRADLAW_JIT="always").stderr


def test_a_broken_numba_gets_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "gradlaw.fast.compiled", None)
    with pytest.warns(UserWarning, match="goes on without numba"):
        assert not self_tests.SELF_TESTS["numba_keeps_order"]()


def test_an_unknown_mode_is_refused(monkeypatch):
    monkeypatch.setenv("GRADLAW_JIT", "of")
    with pytest.raises(gl.BadRequest, match=r"GRADLAW_JIT.*did you mean 'off'"):
        gl.sum(gl.tensor([1, 2]))


@pytest.mark.parametrize("mode", ["off", "always"])
def test_the_laws_hold_with_and_without_the_jit(mode, monkeypatch):
    calls, kernels = [], jit.kernels
    monkeypatch.setattr(jit, "kernels", lambda: calls.append(1) or kernels())
    monkeypatch.setenv("GRADLAW_JIT", mode)
    ops = ["sum_along", "sum_to_size", "matmul", "conv2d"]
    report = gl.check("fast", ops=ops, dtypes=["f32", "bf16"], budget="quick")
    assert report.passed, str(report)
    assert bool(calls) == (mode == "always")
