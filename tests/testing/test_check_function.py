"""`check_function` with a formula in our own ops."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import gradlaw as gl
from gradlaw.testing import check_function
from zoo.kernels import BY_HAND, SUBJECTS, custom, faulty

pytestmark = pytest.mark.slow

DTYPES = ["float32", "bfloat16"]
FAULTS = {f"{name}, {direction}": rest for name, *rest in faulty() for direction in rest[1:2]}


def checked(kernel, subject, **options):
    formula, shapes, _ = SUBJECTS[subject]
    return check_function(kernel, like=formula, shapes=shapes, budget="quick", **options)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_correct_kernels_pass(subject):
    for kernel in (SUBJECTS[subject].own, custom(*BY_HAND[subject])):
        assert "grad x" in str(checked(kernel, subject, dtypes=DTYPES))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_in_its_direction(name, dtype):
    subject, direction, kernel = FAULTS[name]
    with pytest.raises(AssertionError, match=f"violation .*{dtype}, {direction}"):
        checked(kernel, subject, dtypes=dtype)


def test_a_fault_is_shrunk_to_the_length_that_it_needs():
    with pytest.raises(AssertionError, match=r"shape \[1, 17\]"):
        checked(FAULTS["softmax, a tail left out, forward"][2], "softmax")


def test_a_kernel_that_rounds_once_can_be_held_to_that():
    checked(functional.silu, "silu", dtypes="bfloat16", accumulator="wide")
    with pytest.raises(AssertionError, match="within the bounds of accumulator='stepwise'"):
        checked(custom(*BY_HAND["silu"]), "silu", dtypes="bfloat16", accumulator="wide")


def test_a_custom_vjp():
    import jax

    def with_rule(rule):
        kernel = jax.custom_vjp(lambda x: jax.numpy.tanh(x))
        kernel.defvjp(lambda x: (kernel(x),) * 2, lambda y, g: (g * rule(y),))
        return kernel

    options = {"like": gl.tanh, "shapes": [(5,)], "budget": "quick"}
    assert "in jax" in str(check_function(with_rule(lambda y: 1 - y * y), **options))
    with pytest.raises(AssertionError, match="backward"):
        check_function(with_rule(lambda y: 1 - y), **options)


def test_numpy_says_that_it_checked_values_only():
    assert "in numpy, values only" in str(check_function(np.exp, like=gl.exp, budget="quick"))
    with pytest.raises(AssertionError, match="backward"):
        check_function(np.exp, like=gl.exp, backward=lambda g, x: g * x)


def test_a_tie_may_go_any_one_way_but_not_to_both():
    options = {"like": lambda x: gl.max_along(x, axis=1), "budget": "quick"}
    check_function(lambda x: torch.amax(x, 1), **options)
    check_function(lambda x: torch.max(x.flip(1), 1).values, **options)
    to_all = custom(lambda x: x.amax(1), lambda g, y, x: g[:, None] * (x == y[:, None]))
    with pytest.raises(AssertionError, match="backward"):
        check_function(to_all, **options)


def test_a_formula_may_capture_tensors_and_keep_to_a_domain():
    weight = torch.linspace(-1, 1, 12).reshape(3, 4)
    check_function(
        lambda x: weight @ torch.log(x).clamp(min=-1),
        like=lambda x: gl.tensor(weight) @ gl.log(x),
        shapes=[(4, "n")],
        within=(0.5, 9),
        budget="quick",
    )


def _ignores_strides(x):
    return x.as_strided(x.shape, (x.shape[1], 1)).exp()


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (_ignores_strides, "cause +strides"),
        (custom(torch.exp, lambda g, y, x: g * y * (0 not in g.stride())), "cause +strides"),
        (lambda x: torch.exp(x).double(), "format or shape"),
        (lambda x: torch.exp(x).detach(), "gradients=False"),
        (lambda x: (torch.exp(x), x), "one tensor"),
        (lambda x: torch.exp(x.view(7)), "raised RuntimeError"),
        (lambda x: torch.exp(x).nan_to_num(0, np.inf), "expected  NaN"),
        (custom(lambda x: x.data.exp_().clone(), lambda g, y, x: g * y), "input x was changed"),
    ],
)
def test_other_ways_to_be_wrong(kernel, said):
    with pytest.raises(AssertionError, match=said):
        check_function(kernel, like=gl.exp, budget="quick")


def test_a_small_gradient_is_judged_in_float16():
    wrong = custom(lambda x: torch.exp(x) / 1000, lambda g, y, x: 2 * g * y)
    with pytest.raises(AssertionError, match="violation"):
        check_function(wrong, like=lambda x: gl.exp(x) / 1000, dtypes="float16", budget="quick")


def test_where_nothing_is_bounded_nothing_passes():
    with pytest.raises(AssertionError, match="inconclusive"):
        check_function(torch.log, like=gl.log, within=(-9, -1), budget="quick")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"like": lambda x: gl.max_pool(x, size=2, stride=2)}, "fails on shapes"),
        ({"like": lambda x: 1.0}, "must return tensors"),
        ({"shapes": [(2,), (3,)]}, "one shape for each operand"),
        ({"shapes": [(0,)]}, "shapes must"),
        ({"shapes": [(2**20, 2**20)]}, "past the limit"),
        ({"within": (2, 1)}, "within must"),
        ({"gradients": ["w"]}, "unknown operand"),
        ({"library": "tf"}, "unknown library"),
        ({"accumulator": "f32"}, "unknown accumulator"),
        ({"dtypes": []}, "nothing to check"),
    ],
)
def test_a_bad_request_is_named(options, said):
    with pytest.raises(gl.GradlawError, match=said):
        check_function(torch.exp, **{"like": gl.exp} | options)


def test_a_bound_that_allows_every_number_is_no_pass():
    def formula(x):
        return 1 / (gl.exp(x) - gl.exp(x))

    with pytest.raises((AssertionError, gl.GradlawError), match=r"(?i)inconclusive|judged"):
        check_function(lambda x: x * 7, like=formula, gradients=[], budget="quick")
