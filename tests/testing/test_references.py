"""`check_function` with a reference and examples. benchmarks/own_kernels.py has the real sizes."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional

import gradlaw as gl
from gradlaw.testing import KernelWarning, check_function, gate_function, lock_function
from zoo.fused import BUGS, SUBJECTS

pytestmark = pytest.mark.slow

quickly = partial(check_function, budget="quick")


def normal(*shape, dtype=torch.float32, has_gradient=False):
    dice = torch.Generator().manual_seed(len(shape))
    return torch.randn(shape, generator=dice).to(dtype).requires_grad_(has_gradient)


EXAMPLE = normal(2, 3)


def options_of(name, dtype=torch.bfloat16):
    return {
        "reference": SUBJECTS[name].reference,
        "args": SUBJECTS[name].args(dtype, is_real=False),
    }


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", SUBJECTS)
def test_a_correct_kernel_passes_with_no_warning(name, dtype):
    for kernel in (SUBJECTS[name].kernel(), SUBJECTS[name].torchs or SUBJECTS[name].reference):
        # At the quick budget too few calls of attention are pooled, and the report says so.
        check = check_function if name == "attention" else quickly
        assert "warning" not in str(check(kernel, **options_of(name, dtype)))


@pytest.mark.parametrize(("name", "bug"), BUGS)
def test_a_planted_bug_is_a_violation_in_16_bits(name, bug, monkeypatch):
    # In bfloat16 this one lies within what rounding each op may do.
    dtype = torch.float16 if (name, bug) == ("gelu", "a wrong constant") else torch.bfloat16
    monkeypatch.setattr("gradlaw.testing.kernels.shrinking._SECONDS", 0)
    with pytest.raises(AssertionError, match=r"^violation"):
        check_function(SUBJECTS[name].kernel(**BUGS[name, bug]), **options_of(name, dtype))


def test_a_loss_of_accuracy_is_a_warning_with_its_figure():
    kernel = SUBJECTS["cross_entropy"].kernel(bug="by the logarithm")
    with pytest.warns(KernelWarning, match=r"y loses accuracy .* ULP"):
        assert "warning" in str(quickly(kernel, **options_of("cross_entropy", torch.float32)))


def stray(x):
    y = x * 2
    x.as_strided((1,), (1,), x.storage_offset() - 1).zero_()
    return y


def overrunning(x):
    y = torch.empty(x.shape).copy_(x * 2)
    if y.untyped_storage().nbytes() > 4 * y.numel():
        y.as_strided((y.numel() + 1,), (1,))[-1] = 0
    return y


def unwritten(x):
    y, whole = torch.empty(x.shape), x.shape[-1] // 8 * 8
    y[:, :whole] = x[:, :whole] * 2
    return y


def with_a_workspace(x, kept={}):  # noqa: B006
    return kept.setdefault(x.shape, torch.empty(x.shape)).copy_(x * 2)


def remembering(x, kept={}):  # noqa: B006
    return kept.setdefault((x.data_ptr(), x.shape), x * 2).clone()


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (stray, "wrote outside x"),
        (overrunning, "past the end of a tensor"),
        (unwritten, "violation"),
        (with_a_workspace, "A later call changed y"),
        (remembering, "violation"),
        (lambda x: x.mul_(2), r"inplace=\['x'\]"),
    ],
)
def test_the_kernel_is_distrusted(kernel, said):
    with pytest.raises(AssertionError, match=said):
        quickly(kernel, reference=lambda x: x * 2, args=(normal(4, 16),))


def test_a_backward_pass_that_reads_the_latest_forward_one():
    kept = []

    class Exp(torch.autograd.Function):
        forward = staticmethod(lambda context, x: kept.append(x.exp()) or x.exp())
        backward = staticmethod(lambda context, g: g * kept[-1])

    with pytest.raises(AssertionError, match="Exp in torch, float32, backward"):
        quickly(Exp.apply, reference=torch.exp, args=(normal(4, 16, has_gradient=True),))


def test_kernels_and_references_that_work_in_place():
    def plain(p, g, rate):
        p[:, 1:].sub_(g[:, 1:], alpha=rate)

    def kernel(p, g, rate, start=1):
        p[:, start:] -= rate * g[:, start:]

    args = (normal(4, 16), normal(4, 16).flip(0), 0.1)
    quickly(kernel, reference=plain, args=args)
    with pytest.raises(AssertionError, match="p afterwards"):
        quickly(partial(kernel, start=0), reference=plain, args=args)
    x = normal(4, 16, has_gradient=True)
    assert "grad x" in str(
        quickly(lambda x: x.mul_(2), reference=lambda x: x * 2, args=(x,), inplace=0)
    )


def test_several_results_masks_and_indices():
    def plain(x, mask, rows, *, gain, cut=lambda y: y):
        top, place = x.masked_fill(~mask, -9).max(-1)
        return {"top": top, "place": place, "taken": cut(x[rows] * gain)}

    args = (normal(5, 16, has_gradient=True), normal(5, 16) > -1, torch.tensor([4, 0, 0]))
    options = {"reference": plain, "args": args, "kwargs": {"gain": 1.5}}
    assert "y.taken" in str(quickly(plain, **options))
    with pytest.raises(AssertionError, match="grad x"):
        quickly(partial(plain, cut=lambda y: y.detach() + (y - y.detach()) / 2), **options)
    with pytest.raises(AssertionError, match=r"y\.taken"):
        quickly(lambda x, mask, rows, gain: plain(x, mask, rows.clamp(max=4), gain=gain), **options)


def test_a_kink_after_a_rounded_value_is_no_fault():
    def plain(x, w):
        return (x.float() @ w.float()).relu().to(x.dtype)

    args = [normal(*x, dtype=torch.bfloat16, has_gradient=True) for x in ((5, 24), (24, 7))]
    assert quickly(lambda x, w: ((x / 3) @ (w * 3)).relu(), reference=plain, args=args)


def test_a_modules_parameters_are_operands():
    plain, args = torch.nn.RMSNorm(16, 1e-5), (normal(4, 16, has_gradient=True),)
    assert "grad weight" in str(quickly(torch.nn.RMSNorm(16, 1e-5), reference=plain, args=args))
    with pytest.raises(AssertionError, match="violation"):
        quickly(torch.nn.RMSNorm(16, 1e-6), reference=plain, args=args)


def test_refusals_are_counted():
    def kernel(x):
        assert x.shape[-1] % 16 == 0 and x.is_contiguous()
        return x.softmax(-1)

    report = quickly(kernel, reference=lambda x: x.softmax(-1), args=(normal(4, 256),))
    assert report.to_json()["formats"]["float32"]["refused"].keys() == {"shape", "layout"}


def test_an_example_that_is_too_large_to_judge_whole(monkeypatch):
    monkeypatch.setattr("gradlaw.testing.kernels.examiner.MOST_JUDGED_WHOLE", 2**19)
    options = {
        "reference": SUBJECTS["rms_norm"].reference,
        "args": SUBJECTS["rms_norm"].args(torch.bfloat16),
    }
    right = SUBJECTS["rms_norm"].kernel()
    quickly(right, **options)

    def wrong(x, w):
        y = right(x, w).clone()
        y[5:6, 3000:3001] += 1
        return y

    with pytest.raises(AssertionError, match="violation"):
        quickly(wrong, **options)


def test_second_derivatives():
    def cube(slope):
        class Cube(torch.autograd.Function):
            forward = staticmethod(lambda context, x: context.save_for_backward(x) or x**3)
            backward = staticmethod(lambda context, g: g * slope(*context.saved_tensors))

        return Cube

    options = {"reference": lambda x: x * x * x, "args": (normal(4, 9, has_gradient=True),)}
    assert "second grad x" in str(quickly(cube(lambda x: 3 * x * x), order=2, **options))
    quickly(wrong := cube(lambda x: 3 * x * x.detach()), **options)
    with pytest.raises(AssertionError, match="second grad x"):
        quickly(wrong, order=2, **options)


def test_a_reference_in_jax():
    import jax

    def plain(x, w, targets):
        chosen = jax.numpy.take_along_axis(
            jax.nn.log_softmax(jax.nn.gelu(x) @ w), targets[:, None], 1
        )
        return -chosen.mean()

    args = [
        jax.numpy.asarray(x.numpy()) for x in (normal(3, 4), normal(4, 5), torch.tensor([0, 4, 1]))
    ]
    options = {"reference": plain, "args": args, "shapes": [(3, 4), (4, 5), (3,)]}
    assert "grad w" in str(quickly(jax.jit(plain), **options))
    with pytest.raises(AssertionError, match="violation"):
        quickly(jax.jit(lambda *given: plain(*given) * 1.001), **options)
    with pytest.raises(gl.GradlawError, match="atan has no formula"):
        quickly(jax.numpy.arctan, reference=jax.numpy.arctan, args=args[:1])


def test_jaxs_logaddexp_may_read_its_result_back():
    import jax.numpy as jnp

    args = [jnp.asarray((x * 12).numpy()) for x in (normal(18, 37), normal(18, 37).flip(0))]
    options = {"reference": jnp.logaddexp, "args": args, "shapes": [(18, 37)] * 2}
    assert "warning" not in str(quickly(jnp.logaddexp, **options))


def test_like_takes_examples_too():
    options = {
        "like": lambda x, rows: gl.take(x, rows, 0),
        "args": (np.ones((5, 3), "f4"), np.array([1, 0])),
    }
    quickly(lambda x, rows: x[rows], **options)
    with pytest.raises(AssertionError, match="violation"):
        quickly(lambda x, rows: x[rows % 2], **options)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"reference": torch.acos}, r"aten\.acos\.default has no formula"),
        ({"reference": lambda x: functional.dropout(x)}, "cannot be traced"),
        ({"reference": lambda x: x.view(7)}, "fails on the examples"),
        ({"reference": lambda x: None}, "returns no tensor"),
        ({"like": gl.exp}, "either"),
        ({"reference": lambda x: x.exp() if x.equal(EXAMPLE) else 1 / 0}, "within="),
        ({"args": (3,)}, "no tensor of floats"),
        ({"shapes": [("n", 5)]}, "does not fit"),
        ({"inplace": "w"}, "unknown operand"),
        ({"order": 3}, "order is 1"),
    ],
)
def test_a_bad_request_is_named(options, said):
    with pytest.raises(gl.GradlawError, match=said):
        check_function(torch.exp, **{"reference": torch.exp, "args": (EXAMPLE,)} | options)


def test_a_lock_sees_a_change_that_the_check_allows(tmp_path):
    path, options = tmp_path / "swiglu.safetensors", options_of("swiglu") | {"budget": "quick"}
    kernel, rounding_twice = SUBJECTS["swiglu"].kernel(), SUBJECTS["swiglu"].reference
    lock_function(kernel, path, **options)
    assert "the same words" in str(gate_function(kernel, path, **options | {"seed": 1}))
    with pytest.raises(AssertionError, match=r"(?s)^changed.*grad a.*expected"):
        gate_function(rounding_twice, path, **options)
    written = path.read_bytes()
    with pytest.raises(AssertionError, match="violation"):
        lock_function(SUBJECTS["swiglu"].kernel(bug="a clamped gate"), path, **options)
    assert path.read_bytes() == written
    path.write_bytes(written.replace(b"float", b"flaot", 1))
    with pytest.raises(gl.GradlawError, match="unknown format"):
        gate_function(kernel, path, **options)
    path.write_bytes(written[:-9])
    for use in (gate_function, lock_function):
        with pytest.raises(gl.GradlawError, match="damaged or cut off"):
            use(kernel, path, **options)


def test_a_gradient_that_is_lost_at_one_shape():
    def kernel(x):
        return x.exp() if len(x) > 1 else x.detach().exp()

    with pytest.raises(AssertionError, match="has no gradient"):
        quickly(kernel, reference=torch.exp, args=(normal(4, 9, has_gradient=True),))


def test_a_cast_to_float8_overflows_as_that_of_the_references_library():
    def scaled(x):
        return (x * 8).to(torch.float8_e4m3fn)

    def overflowing(x):
        return scaled(torch.where(x.abs() > 58, torch.nan, x))

    options = {"reference": scaled, "args": (normal(4, 9),)}
    assert " 0 inconclusive" in str(quickly(scaled, **options))
    assert " 0 inconclusive" in str(
        quickly(lambda x: scaled(x).float(), **options | {"reference": lambda x: scaled(x).float()})
    )
    for wrong in (overflowing, lambda x: scaled(x.clamp(-30, 30))):
        with pytest.raises(AssertionError, match="violation"):
            quickly(wrong, **options)


def clamped_unseen(x):
    y = x * 4
    with torch.no_grad():
        y.clamp_(-1, 1)
    return y * y


def halved_through_an_alias(x):
    y = x * 4
    y.detach()[0].mul_(0.5)
    return y.sin()


@pytest.mark.parametrize(
    "reference",
    [
        clamped_unseen,
        halved_through_an_alias,
        lambda x: functional.cosine_similarity(x, x.flip(0) + 1),
    ],
)
def test_a_write_that_autograd_does_not_see_leaves_the_gradient(reference):
    def kernel(x):
        return (y := reference(x)).detach() + (y - y.detach()) * 1.01

    options = {"reference": reference, "args": (normal(4, 9, has_gradient=True),)}
    quickly(reference, **options)
    with pytest.raises(AssertionError, match="backward"):
        quickly(kernel, **options)


@pytest.mark.parametrize(
    "reference", [torch.asinh, torch.sgn, lambda x: x.fmod(0.75), lambda x: x.xlogy(x.abs() + 2)]
)
def test_a_formula_has_its_ops_gradient_at_zero(reference):
    x = torch.tensor([[0.0, -0.0, 0.5, -1.25]] * 3, requires_grad=True)
    assert "cases passed" in str(quickly(reference, reference=reference, args=(x,)))
