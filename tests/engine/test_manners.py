"""A tensor behaves as numpy's arrays do, and says how to spell what it lacks."""

import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import gradlaw as gl

SEEDED = settings(derandomize=True, database=None, deadline=None)
BLOCK = np.arange(24.0).reshape(2, 3, 4)
PARTS = [0, -1, 5, None, ..., slice(None), slice(1, None), slice(None, None, -2), slice(2, 1)]
PARTS += [[1, 0], [[0], [-1]], [], np.array([1, 1], np.int32), [True, False], BLOCK[0] > 5]


def same(x, array):
    return x.shape == array.shape and x.tolist() == array.tolist()


@settings(SEEDED, max_examples=600)
@given(st.lists(st.sampled_from(PARTS), max_size=4).map(tuple))
def test_an_index_picks_what_numpy_picks(key):
    try:
        owed = BLOCK[key]
    except IndexError:
        with pytest.raises(gl.GradlawError):
            gl.tensor(BLOCK)[key]
        return
    y, pullback = gl.vjp(lambda x: x[key], BLOCK)
    counts = np.bincount(np.ravel(owed).astype(int), minlength=24).reshape(BLOCK.shape)
    assert same(y, owed) and same(pullback(gl.ones(y.shape))[0], counts)


@SEEDED
@given(arrays.valid_tuple_axes(3) | st.integers(-3, 2) | st.none(), st.booleans())
def test_sums_and_means_take_numpys_axes(axis, keepdims):
    x = gl.tensor(BLOCK)
    assert same(x.sum(axis, keepdims=keepdims), BLOCK.sum(axis, keepdims=keepdims))
    assert same(gl.mean(x, axis=axis, keepdims=keepdims), BLOCK.mean(axis, keepdims=keepdims))


def test_several_axes_make_one_sum():
    x = gl.tensor([[[256, 1]], [[1, 0]]], gl.bfloat16)
    assert x.sum((2, 0)).tolist() == [258]


@pytest.mark.parametrize("a", [BLOCK, BLOCK[0], BLOCK[0, 0]], ids=np.ndim)
@pytest.mark.parametrize("b", [BLOCK.mT, BLOCK[0].T, BLOCK[0, 1]], ids=np.ndim)
def test_a_product_takes_vectors(a, b):
    assert same(gl.tensor(a) @ b, a @ b) and same(a @ gl.tensor(b), a @ b)


def test_shapes_and_factories():
    x = gl.tensor(BLOCK)
    assert (len(x), x.ndim, [row.shape for row in x]) == (2, 3, [(3, 4)] * 2)
    assert same(x.T, BLOCK.T) and same(x.reshape(-1, 8), BLOCK.reshape(-1, 8))
    assert same(x.reshape((-1,)), BLOCK.ravel()) and same(gl.ones((2, 1)), np.ones((2, 1)))
    assert gl.zeros(2, gl.bool).tolist() == [False, False]
    for arguments in [(3,), (5, 0, -2), (0, 1, 0.25), (2, 1), (2.0,), (np.int64(2), np.float64(4))]:
        assert np.asarray(gl.arange(*arguments)).dtype == np.arange(*arguments).dtype
        assert same(gl.arange(*arguments), np.arange(*arguments))
    assert len(gl.arange(0, 0.9, 0.3)) == 3


def test_a_constant_mask_can_be_recorded():
    for mask in ([False, True], np.array([False, True]), gl.tensor([False, True])):
        explanation = gl.explain(lambda x: x[mask].sum(), [3, 5])  # noqa: B023
        assert "dx = [0.0, 1.0]" in str(explanation)


def test_text():
    x = gl.tensor([[1, -0.5], [10, 0.1]], gl.float32)
    assert repr(x) == "tensor([[ 1.0, -0.5],\n        [10.0,  0.1]], float32)"
    assert f"{x[1]:.2f} {x[0, 1]:>6.1%} {x[0, 0]}" == "[10.00, 0.10] -50.0% tensor(1.0, float32)"


def test_a_numpy_scalar_is_a_literal():
    x = gl.tensor([3], gl.bfloat16)
    assert (np.float64(0.1) * x).words == (x * np.float32(0.1)).words == (x * 0.1).words
    assert (np.float64(3) == x).item() and list(range(gl.arange(3)[2])) == [0, 1]
    assert gl.where([True], np.float32(1), gl.zeros(1, gl.float32)).dtype is gl.float32


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, lambda x: np.dot(x, [1, 1])])
def test_no_other_library_drops_a_gradient_unseen(export):
    x = gl.tensor([2.0, 3.0])
    with pytest.raises(gl.BadCase, match=r"x\.numpy"):
        gl.grad(lambda x: (x * export(x)).sum())(x)
    gradient = gl.grad(lambda x: (x * export(x.numpy())).sum())(x)
    assert gradient.tolist() == (np.ones(2) * export(x)).tolist()


@pytest.mark.parametrize("read", [math.exp, np.float64, np.asarray, pickle.dumps])
@pytest.mark.parametrize(
    "run",
    [
        lambda f: gl.grad(f)(1),
        lambda f: gl.jvp(f, (1,), (1,)),
        lambda f: gl.grad(lambda x: gl.grad(lambda y: y * f(x))(1))(1),
        lambda f: gl.record(f, 1),
        lambda f: gl.explain(f, 1),
    ],
)
def test_nothing_makes_a_constant_of_a_tensor_unseen(read, run):
    with pytest.raises(gl.BadCase, match=r"x\.(item|numpy)\(\) if it is meant as a constant"):
        run(lambda x: x * read(2 * x))


def test_a_tensor_is_read_on_purpose_while_it_is_differentiated():
    def f(x):
        assert (f"{x:.1f}", str(x), int(x), x.tolist()) == ("3.0", "tensor(3.0, float64)", 3, 3)
        assert float(gl.detach(x) * 2) == np.asarray(gl.floor(x) + gl.detach(x)) == 6
        return x * x.item() if x > 0 and x else -x

    assert gl.grad(f)(3).item() == gl.jvp(f, (3,), (1,))[1].item() == 3


@pytest.mark.parametrize("copied", [copy.copy, lambda x: copy.deepcopy({"x": x})["x"]])
def test_a_copy_keeps_its_gradient(copied):
    assert gl.grad(lambda x: copied(x) * x)(3).item() == 6


@pytest.mark.parametrize("index", [np.array([1]), np.array([[0]]), np.array([True]), np.int32(1)])
def test_a_tensor_indexes_an_array_as_an_array_does(index):
    array = np.arange(5.0, 7)[: 1 if index.dtype == bool else 2]
    assert same(array[gl.tensor(index)], array[index])


def test_dlpack_gives_a_copy():
    import torch

    x = gl.tensor([1.5, -0.0], gl.float32)
    torch.from_dlpack(x).zero_()
    assert np.from_dlpack(x).view(np.uint32).tolist() == [0x3FC00000, 0x80000000]
    narrow = torch.from_dlpack(gl.cast(x, gl.bfloat16))
    assert (narrow.dtype, narrow.tolist()) == (torch.bfloat16, [1.5, 0])


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x.backward()", r"gl.grad\(f\)\(x\)"),
        ("x.exp()", r"gl.exp\(x"),
        ("x.max()", r"gl.max_along\(x, axis\)"),
        ("gl.argmax(x)", r"gl.argmax_along"),
        ("gl.Tensor([1, 2])", r"gl.tensor\(values\)"),
        ("gl.randn(3)", "from numpy"),
        ("x.astype('f4')", "gl.cast"),
        ("x[0] = 1", "gl.where and gl.put_at"),
        ("x[0.5]", "is no index"),
        ("x[gl.tensor([0])]", "gl.int64"),
        ("x[2]", "outside an axis of 2"),
        ("x.reshape(-1, 3)", "no one shape"),
        ("x.sum(dim=0)", "axis="),
        ("x.sum(axis=(0, -1))", "twice|repeat"),
        ("gl.reshape(x, [-1])", "x.reshape"),
        ("gl.matmul(x, x)", "`@` takes vectors"),
        ("round(x[0], 2)", "x.item"),
        ("range(x[0])", r"int\(x\)"),
        ("x.item()", "tolist"),
        ("len(x[0])", "item"),
        ("np.exp(x)", "gl.exp"),
        ("np.max(x)", "gl.max_along"),
        ("np.all(x == x)", r"numpy\(\).all"),
        ("a = np.ones(2); a -= x", "in place"),
        ("bool(x == x)", r"numpy\(\).any"),
        ("x == (1, 2)", "gradlaw.tensor"),
        ("sum(x > 0)", "gl.cast"),
        ("(x > 0) * 1.0", "gl.cast"),
        ("np.int64(1) + (x > 0)", "gl.cast"),
        ("x ^ 2", r"a \*\* b"),
        ("2 // +x", "gl.floor"),
        ("gl.tensor(1, requires_grad=True)", r"gl.grad\(f\)\(x\)"),
        ("gl.tensor([x[0], x[1]])", r"gl.concat\(\[x\[None\]"),
        ("gl.zeros(2, 3)", r"\(\(2, 3\)\)"),
        ("gl.arange(0, 1, 0)", "a step that is not 0"),
        ("gl.arange(10**12)", "past the limit"),
        ("gl.record(lambda x: x[x > 0], x)", "gl.where"),
    ],
)
def test_an_error_names_the_right_spelling(code, said):
    with pytest.raises((gl.GradlawError, AttributeError, TypeError), match=said):
        exec(code, {"gl": gl, "np": np, "x": gl.tensor([1, 2])})
