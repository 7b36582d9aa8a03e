"""Stand-ins for matrix units, and for TF32, under check, audit and check_function."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gradlaw as gl
from gradlaw.files.profiles import profile_text
from gradlaw.laws.search.probe import probe
from gradlaw.spec.families import PRODUCTS
from gradlaw.testing import KernelWarning, check_function
from gradlaw.workers.tasks import Workers
from zoo.checks import unshrunk
from zoo.devices import GPUS, gpu, in_a_unit, tf32

NAMED = {"a100": "a100, a2, ada, l40s", "ada": "ada, l40s", "h100": "h100, h200"}


def probed(backend, ops=("matmul",)):
    return probe(Workers(backend), ops, backend.greeting.dtypes, lambda *_: None, quick=True)


def profile_of(backend):
    found = probed(backend)
    Path("unit.toml").write_text(
        profile_text(found.to_declare, found.measured, backend.greeting.dtypes)
    )
    return "unit.toml"


def checked(backend, dtype, **options):
    with unshrunk():
        return gl.check(backend, ops=["matmul"], dtypes=[dtype], budget="quick", **options)


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("name", GPUS)
def test_the_probe_names_each_unit(name, order):
    found = probed(gpu(name, order=order))
    assert found.measured["products"]["matches"] == NAMED.get(name, name)
    assert {f.name: x[:2] for (_, f), x in found.units.items() if x} == GPUS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", GPUS)
def test_each_unit_passes(name):
    options = {"order": reversed, "rounds": True} if name in ("a100", "b200") else {}
    ops = ["matmul", "linear"] + ["conv2d", "attention"] * (name == "ada")
    report = gl.check(gpu(name, **options), ops=ops, budget="quick")
    assert report.passed, report
    assert ("tf32 = " in str(report)) == (name != "v100") and "subnormals" not in str(report)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float8_e4m3fn"])
def test_one_bit_fewer_than_the_profile_is_a_violation(dtype):
    report = checked(
        gpu("h100", fewer_bits=1), dtype, profile=profile_of(gpu("h100")), laws=["product"]
    )
    assert "violation  product.kept" in str(report)


def test_probing_excuses_no_unit_that_is_poorer_than_all():
    poor = gpu("h100", fewer_bits=8)
    report = checked(poor, "float16", fail_fast=True)
    assert not report.passed and "16 terms, 17 bits in float16" in str(report)
    assert checked(poor, "float16", profile=profile_of(poor)).passed


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2"])
def test_a_dropped_last_block_is_a_violation(dtype):
    faulty = gpu("ada", order=lambda starts: starts[: max(len(starts) - 1, 1)])
    assert not checked(faulty, dtype, profile=profile_of(gpu("ada")), fail_fast=True).passed
    assert not checked(faulty, dtype, fail_fast=True).passed


def test_a_profile_may_name_its_unit():
    Path("h100.toml").write_text('gradlaw = 1\n[conventions.matrix_unit]\nmatmul = "h100"\n')
    assert checked(gpu("h100"), "float8_e4m3fn", profile="h100.toml", laws=["product"]).passed
    assert not checked(gpu("h100"), "float8_e4m3fn", profile="spec", laws=["product"]).passed


def multiplying(uses_tf32, **options):
    def matmul(a, b):
        if a.ndim < 2 or b.ndim < 2:
            raise ValueError("rank")
        return tf32(a) @ tf32(b) + 0 if uses_tf32(a.shape[-1]) else a @ b + 0

    return gl.Adapter("tf32", dtypes=["float32"], ops={"matmul": matmul}, **options)


@pytest.mark.parametrize("uses_tf32", [lambda k: k >= 32, lambda k: k < 100, lambda k: k % 2 == 0])
def test_tf32_at_some_sizes_needs_a_switch(uses_tf32):
    assert not checked(multiplying(uses_tf32), "float32", fail_fast=True).passed
    declared = multiplying(uses_tf32, tf32=["matmul"], switches="fast = on")
    report = checked(declared, "float32")
    assert report.passed and "tf32 = either" in str(report) and "fast = on" in str(report)


def test_attention_may_declare_tf32_by_itself():
    def attention(q, k, v, causal, scale, mask=None):
        if mask is not None or causal or 0 in q.shape + k.shape + v.shape:
            raise NotImplementedError
        factor = np.float32(q.shape[-1] ** -0.5 if scale is None else scale)
        scores = tf32(q) @ tf32(k.swapaxes(-1, -2)) * factor
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return tf32(weights / weights.sum(-1, keepdims=True)) @ tf32(v)

    def report(**declared):
        backend = gl.Adapter("a", dtypes=["float32"], ops={"attention": attention}, **declared)
        with unshrunk():
            return str(gl.check(backend, ops="attention", laws="op.precision", budget="quick"))

    assert "violation" in report()
    said = report(tf32=["attention"], switches="fast = on")
    assert "violation" not in said and "tf32 = either" in said and "fast = on" in said


@pytest.fixture
def switched_on():
    torch.backends.mkldnn.matmul.fp32_precision = "tf32"
    yield
    torch.backends.mkldnn.matmul.fp32_precision = "none"


def test_torchs_switch_is_read(switched_on):
    greeting = gl.adapter("torch").greeting
    assert greeting.tf32 == {"matmul", "linear", "attention"}
    assert "mkldnn.matmul.fp32_precision = tf32" in greeting.switches


def test_torchs_convolutions_use_tf32_on_cuda_by_default():
    from gradlaw.backends.libraries.torch import tf32_switches

    assert set(tf32_switches("cuda")[0]) == set(PRODUCTS) - {"matmul", "linear"}


class OnAnH100(TorchDispatchMode):
    def __init__(self, strikes=lambda a, b: True, kept=25):
        super().__init__()
        self.strikes, self.kept = strikes, kept

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        y = func(*args, **(kwargs or {}))
        is_product = func.overloadpacket.__name__ in ("mm", "bmm", "addmm")
        if not (is_product and y.dtype is torch.float32 and self.strikes(*args[-2:])):
            return y
        a, b = (tf32(x.detach().numpy()) for x in args[-2:])
        c = args[0].detach().expand(y.shape).numpy() if len(args) == 3 else np.zeros(y.shape, "f4")
        return torch.from_numpy(in_a_unit(a, b, c.copy(), 8, self.kept, -126))


def audited(device):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(96, 64), torch.nn.GELU(), torch.nn.Linear(64, 40))
    model[2].bias.data += 300
    with device, gl.audit() as report:
        model(torch.randn(48, 96)).square().sum().backward()
    return report


def test_an_audit_warns_of_tf32_that_is_everywhere():
    report = audited(OnAnH100())
    assert report.passed, report
    assert "tf32 = truncated" in str(report) and "matches h100, h200, b200" in str(report)


def test_an_audit_accuses_tf32_in_one_layer():
    report = audited(OnAnH100(lambda a, b: a.shape[-1] == 96))
    assert not report.passed and "fp32_precision = none" in str(report)


def test_an_audit_obeys_the_switch(switched_on):
    report = audited(OnAnH100(lambda a, b: a.shape[-1] == 96))
    assert report.passed and "fp32_precision = tf32" in str(report)


def test_tf32_does_not_excuse_a_poor_accumulator_in_an_audit():
    assert not audited(OnAnH100(kept=10)).passed


def projection(x, w):
    return torch.relu(x @ w.T)


def kernel_with(product):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return product(a, b)

        @staticmethod
        def backward(ctx, g):
            a, b = ctx.saved_tensors
            return product(g, b.T), product(a.T, g)

    return lambda x, w: torch.relu(Product.apply(x, w.T))


def in_tf32(a, b):
    return torch.from_numpy(tf32(a.detach().numpy()) @ tf32(b.detach().numpy()))


def check_product(product, **options):
    torch.manual_seed(0)
    args = torch.randn(40, 96, requires_grad=True), torch.randn(24, 96, requires_grad=True)
    return check_function(
        kernel_with(product), reference=projection, args=args, budget="quick", **options
    )


def at_large_sizes(a, b):
    return in_tf32(a, b) if max(*a.shape, *b.shape) > 64 else a @ b


def test_a_kernel_that_always_uses_tf32_gets_a_warning():
    with pytest.warns(KernelWarning, match="use TF32, at every size"):
        check_product(in_tf32)


@pytest.mark.parametrize(
    ("product", "said"),
    [
        (at_large_sizes, "TF32 at some sizes"),
        (lambda a, b: a @ b * 0.9993, "violation"),
        (lambda a, b: a @ b * (1 + 3e-4 * torch.sin(1e4 * (a @ b))), "violation"),
        (lambda a, b: a.bfloat16().float() @ b, "violation"),
        (
            lambda a, b: in_tf32(a[:, :-1], b[:-1]) if a.shape[1] > 90 else in_tf32(a, b),
            "violation",
        ),
    ],
)
def test_tf32_is_no_excuse_for_a_kernel(product, said):
    with pytest.raises(AssertionError, match=said):
        check_product(product)


def test_a_kernel_may_declare_tf32():
    Path("tf32.toml").write_text('gradlaw = 1\n[conventions.tf32]\nmatmul = "either"\n')
    check_product(at_large_sizes, profile="tf32.toml")
    with pytest.raises(AssertionError, match="violation"):
        check_product(in_tf32, profile="spec")


def test_a_kernel_in_float8_is_held_to_its_unit():
    def on_a_unit(kept):
        def kernel(a, b):
            a, b = (x.float().numpy() for x in (a, b))
            return torch.from_numpy(
                in_a_unit(a, b, np.zeros((len(a), b.shape[1]), "f4"), 32, kept, -6)
            )

        return kernel

    torch.manual_seed(0)
    args = [torch.randn(shape).to(torch.float8_e4m3fn) for shape in ((8, 64), (64, 12))]
    options = {"reference": lambda a, b: a.float() @ b.float(), "args": args, "budget": "quick"}
    check_function(on_a_unit(13), profile=profile_of(gpu("h100")), **options)
    for kept, profile in ((13, None), (7, "unit.toml")):
        with pytest.raises(AssertionError, match="violation"):
            check_function(on_a_unit(kept), profile=profile, **options)
