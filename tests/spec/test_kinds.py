"""Masks and integers: how they come in, how they convert, and what is refused."""

import tracemalloc
from functools import partial
from importlib import import_module
from math import inf, nan

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import offsets

ARRAYS = {
    "numpy": lambda array: array,
    "torch": lambda array: import_module("torch").from_numpy(array),
    "jax": lambda array: import_module("jax.numpy").asarray(array),
}


@pytest.mark.slow
@pytest.mark.parametrize("library", ARRAYS)
@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("bool", [True, False], "bool"),
        ("int8", [-128, 127], "int32"),
        ("uint8", [0, 255], "int32"),
        ("int32", [-(2**31), 2**31 - 1], "int32"),
        ("uint32", [0, 2**32 - 1], "int64"),
        ("int64", [-(2**63), 2**53 + 1], "int64"),
    ],
)
def test_an_array_keeps_its_kind_or_gets_the_least_that_holds_it(library, name, values, kind, on):
    with import_module("jax").enable_x64(True):
        x = gl.tensor(ARRAYS[library](np.array(values, name)), on=on)
    assert (x.dtype.name, x.tolist(), x.numpy().dtype.name) == (kind, values, kind)
    assert type(x.tolist()[0]) is type(values[0])


def test_pythons_integers_are_floats_and_its_bools_a_mask():
    kinds = [gl.tensor(x).dtype for x in ([1, 2], [True, False], [True, 2], True)]
    assert kinds == [gl.float64, gl.bool, gl.float64, gl.bool]


@pytest.mark.parametrize(
    ("source", "target", "values", "owed"),
    [
        ("f64", "i32", [2**31 - 0.5, 2**31, -(2**31) - 0.5], [2**31 - 1, 2**31 - 1, -(2**31)]),
        ("f32", "i32", [2**31 - 128, 2**31, -(2**31) - 256], [2**31 - 128, 2**31 - 1, -(2**31)]),
        ("f64", "i64", [2**63 - 1024, 2**63, -(2**63)], [2**63 - 1024, 2**63 - 1, -(2**63)]),
        ("f16", "i64", [inf, -inf, nan, -0.9, 65504], [2**63 - 1, -(2**63), 0, 0, 65504]),
        ("e4m3fn", "i32", [448, nan, -1.875], [448, 0, -1]),
        ("bf16", "bool", [0.0, -0.0, 2**-133, nan, -inf], [False, False, True, True, True]),
        ("i64", "i32", [2**31, -(2**31) - 1, 2**63 - 1], [-(2**31), 2**31 - 1, -1]),
        ("i32", "i64", [-(2**31), -1], [-(2**31), -1]),
        ("i64", "bool", [0, 256, 2**32, -(2**63)], [False, True, True, True]),
        ("bool", "i64", [False, True], [0, 1]),
        ("bool", "e5m2", [False, True], [0.0, 1.0]),
        ("i32", "f32", [2**24 + 1, 2**24 + 3, 2**31 - 1], [2.0**24, 2.0**24 + 4, 2.0**31]),
        ("i64", "f64", [2**53 + 1, 2**53 + 3, -(2**63)], [2.0**53, 2.0**53 + 4, -(2.0**63)]),
        ("i32", "f16", [65519, 65520, -(2**31), 0], [65504.0, inf, -inf, 0.0]),
        ("i32", "e4m3fn", [464, 465], [448.0, nan]),
        # By way of a wider format these would land on a midpoint, and then go down.
        ("i64", "f32", [2**60 + 2**36 + 1], [2.0**60 + 2**37]),
        ("i32", "bf16", [2**30 + 2**22 + 1], [2.0**30 + 2**23]),
        ("i64", "bf16", [-(2**62) - 2**54 - 1], [-(2.0**62) - 2**55]),
    ],
)
@pytest.mark.parametrize("copies", [1, 300])
def test_a_cast_at_the_edges(source, target, values, owed, copies, on):
    converted = gl.cast(gl.tensor(values * copies, source, on=on), target)
    assert str(converted.tolist()) == str(owed * copies)


@pytest.mark.parametrize("dtype", FORMATS.values(), ids=str)
def test_a_float_is_never_a_mask_or_an_index(dtype, on):
    x = gl.tensor([[0, 0]], dtype, on=on)
    row = gl.squeeze(x, 0)
    for call, said in [
        (lambda: gl.where(x, x, x), "mask must be bool"),
        (lambda: ~x, "x must be bool"),
        (lambda: (x > 0) & x, "b must be bool"),
        (lambda: gl.take(x, row, 1), "indices must be int32 or int64"),
        (lambda: gl.take_along(x, x, 1), "indices must be int32 or int64"),
        (lambda: gl.add_at(x, row, x, 1), "indices must be int32 or int64"),
        (lambda: gl.cross_entropy(x, gl.narrow(row, 0, 0, 1)), "labels must be int32 or int64"),
    ]:
        with pytest.raises(gl.FormatMismatch, match=f"{said}, not {dtype}"):
            call()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda i, x: gl.where(i, x, x), "mask must be bool, not int32"),
        (lambda i, x: gl.take(x, i > 0, 0), "not bool"),
        (lambda i, x: gl.attention(x, x, x, mask=i), "one format"),
        (lambda i, x: x * i, "one format"),
        (lambda i, x: i + gl.cast(i, gl.int64), "one format"),
        (lambda i, x: i / i, "takes no int32"),
        (lambda i, x: gl.sum(i > 0), "takes no bool"),
        (lambda i, x: i * 0.5, "int32 does not hold 0.5"),
        (lambda i, x: i + 2**31, "int32 does not hold 2147483648"),
        (lambda i, x: gl.take(x, [0.5], 0), "int64 does not hold 0.5"),
        (lambda i, x: gl.tensor([nan], gl.int32), "int32 does not hold nan"),
    ],
)
def test_a_kind_is_never_promoted(call, said, on):
    with pytest.raises(gl.FormatMismatch, match=said):
        call(gl.tensor([[0]], gl.int32, on=on), gl.tensor([[1]], on=on))


LOOKUPS = {
    "take": lambda x, at: gl.take(x, at, 1),
    "take_along": lambda x, at: gl.take_along(x, gl.unsqueeze(at, 0), 1),
    "add_at": lambda x, at: gl.add_at(x, at, gl.narrow(x, 1, 0, 1), 1),
    "put_at": lambda x, at: gl.put_at(x, at, gl.narrow(x, 1, 0, 1), 1),
}
OF_TARGETS = {"plain": gl.cross_entropy, "ignoring": partial(gl.cross_entropy, ignore_index=-100)}
LOOKUPS |= OF_TARGETS


@pytest.mark.parametrize("name", LOOKUPS)
def test_an_index_outside_its_axis_is_named(name, on):
    x, least = gl.tensor([[1, 2, 3]], on=on), 0 if name in OF_TARGETS else -3
    for index in (least, 2):
        LOOKUPS[name](x, gl.tensor([index], gl.int64))
    for index in (least - 1, 3, 2**32, -(2**63), 2**63 - 1):
        with pytest.raises(gl.BadIndex, match=f"index {index} is outside an axis of 3"):
            LOOKUPS[name](x, gl.tensor([index], gl.int64))


@pytest.mark.parametrize("kind", [gl.bool, gl.int32, gl.int64], ids=str)
def test_a_kind_has_no_gradient(kind, on):
    for function, x in [
        (lambda x: gl.cast(x, gl.float32), gl.tensor(1, kind, on=on)),
        (lambda x: gl.cast(x, kind), gl.tensor(1.0, on=on)),
    ]:
        with pytest.raises(gl.NotDifferentiable, match=f"a tensor of {kind} has no gradient"):
            gl.grad(function)(x)


def test_an_offset_does_not_list_the_tensor_that_it_points_into(on):
    indices = gl.tensor([[-1], [1]], gl.int64, on=on)
    tracemalloc.start()
    try:
        found = offsets(indices, axis=1, shape=[2, 2**20]).tolist()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == [[2**20 - 1], [2**20 + 1]] and peak < 2**20
