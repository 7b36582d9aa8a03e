"""Making a tensor, and reading one."""

import copy
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import gradlaw as gl
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.spec.formats import FORMATS


def awkward(dtype):
    """Words that a careless copy would change, and an array of them."""
    words = (dtype.sign_bit, 1, dtype.overflow | 1, dtype.sign_bit | dtype.magnitude_mask)
    return words, np.array(words, f"u{dtype.bits // 8}").view(NUMPY_TYPES[dtype])


@pytest.mark.parametrize("dtype", FORMATS.values(), ids=str)
def test_every_word_survives_the_way_in_and_out(dtype, on):
    words, array = awkward(dtype)
    integers = torch.from_numpy(array.view(f"i{array.itemsize}"))
    sources = [array, integers.view(getattr(torch, dtype.name))]
    if dtype is not gl.float64:  # JAX has it only behind a global switch
        sources.append(jnp.asarray(array))
    for source in sources:
        x = gl.tensor(source, on=on)
        for same in (x, gl.tensor(x, dtype), pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
            assert (same.dtype, same.shape, same.on, same.words) == (dtype, (4,), on, words)
        for back in (x.numpy(), np.asarray(x)):
            assert (back.dtype, back.tobytes()) == (array.dtype, array.tobytes())


MATRIX = np.arange(6.0).reshape(2, 3)
SOURCES = {
    "lists": [[0, 1, 2], [3.0, 4, 5]],
    "tuples and ranges": (range(3), (3, 4, 5)),
    "rows": list(MATRIX),
    "scalars": [[False, np.True_, np.float32(2)], [np.int8(3), torch.tensor(4), jnp.float16(5)]],
    "integers": MATRIX.astype(int),
    "column-major": np.asfortranarray(MATRIX),
    "reversed": MATRIX[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": MATRIX.astype(">f4"),
    "torch, transposed": torch.tensor(MATRIX.T.copy(), requires_grad=True).T,
    "torch, integers": torch.arange(6).reshape(2, 3),
    "jax": jnp.asarray(MATRIX, jnp.bfloat16),
}


@pytest.mark.parametrize("name", SOURCES)
def test_sources(name, on):
    assert gl.tensor(SOURCES[name], gl.float16, on=on).tolist() == MATRIX.tolist()


@pytest.mark.parametrize(
    "name", ["f16", np.float16, np.dtype("f2"), torch.half, jnp.float16], ids=str
)
def test_a_format_by_any_librarys_name(name):
    assert gl.tensor(1, name).dtype is gl.float16
    assert gl.cast(gl.tensor(1), name).dtype is gl.float16


def test_an_integer_is_rounded_once_however_it_comes(on):
    number = 2**60 + 2**36 + 1
    for source in ([number], np.array([number]), [np.array(number)], [np.int64(number)]):
        assert gl.tensor(source, gl.float32, on=on).tolist() == [2**60 + 2**37]


def test_defaults():
    x = gl.tensor([[], []])
    assert (x.dtype, x.on, x.shape, x.tolist()) == (gl.float64, "fast", (2, 0), [[], []])
    assert gl.tensor([np.ones((0, 3))] * 2).shape == (2, 0, 3)
    assert (x + gl.tensor(1, on="reference")).on == "reference"


def test_a_tensor_shares_no_memory_with_its_caller(on):
    for source in (np.ones(2), torch.ones(2), [1, 1]):
        x = gl.tensor(source, on=on)
        source[0] = 5
        x.numpy()[0] = np.asarray(x)[0] = x.tolist()[0] = 5
        assert x.tolist() == [1, 1]


def test_a_tensor_cannot_be_changed(on):
    x = original = gl.tensor([1, 2], on=on)
    x += 1
    assert (original.tolist(), x.tolist()) == ([1, 2], [2, 3])
    with pytest.raises(AttributeError):
        x.shape = (2, 1)
    with pytest.raises(TypeError, match="immutable"):
        x[0] = 1


def test_a_constant_operand_is_copied_for_the_backward_pass(on):
    weights = np.array([2.0, 3])
    _, pullback = gl.vjp(lambda x: weights * x, gl.tensor([1, 1], on=on))
    weights[:] = 0
    assert pullback([1, 1])[0].tolist() == [2, 3]


def test_repr():
    assert repr(gl.tensor([[0.1, -0.0]], gl.float32)) == "tensor([[0.1, -0.0]], float32)"
    assert repr(gl.tensor(1, on="reference")) == "tensor(1.0, float64, on='reference')"
    assert len(repr(gl.tensor(np.ones((100, 100))))) < 100


X = gl.tensor([1, 2])
ENDLESS = []
ENDLESS.append(ENDLESS)
MISUSES = [
    (lambda: gl.tensor([[1], [2, 3]]), gl.BadCase, "ragged"),
    (lambda: gl.tensor([1, [2]]), gl.BadCase, "ragged"),
    (lambda: gl.tensor(["1"]), gl.BadCase, "not a number"),
    (lambda: gl.tensor(1j), gl.BadCase, "not a number"),
    (lambda: gl.tensor([X, X]), gl.BadCase, "concat"),
    (lambda: gl.tensor(ENDLESS), gl.TooLarge, "rank"),
    (lambda: gl.tensor(range(2**40)), gl.TooLarge, "elements"),
    (
        lambda: gl.tensor(np.arange(3, dtype="u8")),
        gl.FormatMismatch,
        "converts an array of integers",
    ),
    (lambda: gl.tensor(np.ones(1, complex), gl.float32), gl.FormatMismatch, "complex"),
    (lambda: gl.tensor(np.ma.masked_all(2)), gl.BadCase, "masked"),
    (lambda: gl.tensor(1, "flaot32"), gl.BadCase, "did you mean 'float32'"),
    (lambda: gl.tensor(1, float), gl.BadCase, "ambiguous"),
    (lambda: gl.tensor(1, on="fats"), gl.BadCase, "did you mean 'fast'"),
    (lambda: gl.exp(1.0), gl.BadCase, "gradlaw.tensor"),
    (lambda: gl.exp(np.ones(2)), gl.BadCase, "gradlaw.tensor"),
    (lambda: X + [1, 2], gl.BadCase, "gradlaw.tensor"),  # noqa: RUF005
    (lambda: X @ 2, gl.BadCase, "matmul"),
    (lambda: gl.exp(X, 0), gl.BadCase, "exp: too many arguments"),
    (lambda: gl.softmax(X, axes=0), gl.BadCase, "did you mean 'axis'"),
    (lambda: gl.softmax(X, 0, axis=0), gl.BadCase, "too many arguments"),
    (lambda: float(X), gl.BadRank, "not one number"),
    (lambda: bool(X), gl.BadRank, "not one number"),
    (lambda: np.asarray(X, copy=False), ValueError, "copy"),
]


@pytest.mark.parametrize(("misuse", "error", "message"), MISUSES)
def test_misuse(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


def test_equality_gives_a_mask_and_a_tensor_hashes_by_identity(on):
    x = gl.tensor([0.0, 1.0, np.nan], on=on)
    assert gl.where(x == 0, 5, x * 0).tolist()[:2] == [5.0, 0.0]
    assert (x != x).tolist() == [False, False, True]
    assert {x: "found"}[x] == "found" and x != "text"
