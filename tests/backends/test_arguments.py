"""What an Adapter's functions are sent: kinds, optional operands, extras and indices."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.backends.base import BackendFailure, ask
from gradlaw.spec.cases import NotOffered, Outputs
from row_calls import program_of

EVERY_KIND = ["float32", bool, np.int32, gl.int64]


def adapter(dtypes=EVERY_KIND, checks_indices=True, **ops):
    return gl.Adapter("mine", dtypes=dtypes, ops=ops, checks_indices=checks_indices)


def is_offered(backend, call):
    reply = ask(backend, program_of(call))
    assert isinstance(reply, Outputs | NotOffered)
    return isinstance(reply, Outputs)


def test_a_kind_is_sent_only_if_it_is_listed():
    assert adapter(add=np.add).greeting.kinds == (gl.bool, gl.int32, gl.int64)
    floats = adapter(["float32"], add=np.add, less=np.less)
    assert not is_offered(floats, "add(i(2), i(2))")
    assert not is_offered(floats, "less(x(2), x(2))")


@pytest.mark.parametrize(("x", "literal"), [("x", 1.0), ("i", 1), ("b", True)])
def test_a_literal_has_the_type_of_its_neighbour(x, literal):
    seen = []
    ask(adapter(add=lambda a, b: seen.append(b) or a), program_of(f"add({x}(2), 1)"))
    assert (seen, type(seen[0])) == ([literal], type(literal))


@pytest.mark.parametrize(
    ("kernel", "extras"),
    [
        (lambda x, eps: x, set()),
        (lambda x, **others: x, set()),
        (lambda x, *weight, eps: x, set()),
        (lambda x, eps, weight=None: x, {"weight"}),
        (lambda x, *, weight, bias, eps: x, {"weight", "bias"}),
    ],
)
def test_a_function_gets_the_extras_that_it_names(kernel, extras):
    whole = adapter(layer_norm=lambda x, eps, weight=None, bias=None: x)
    for backend in (adapter(layer_norm=kernel), whole.replace(layer_norm=kernel)):
        assert is_offered(backend, "layer_norm(x(2), eps=1)")
        for name in ("weight", "bias"):
            assert is_offered(backend, f"layer_norm(x(2), eps=1, {name}=x(2))") == (name in extras)


def test_what_a_call_leaves_out_is_filled_in_where_the_function_has_no_default():
    seen = []

    def conv2d(x, weight, bias, stride, padding, dilation, groups):
        seen.append((bias, groups))
        return x

    assert is_offered(adapter(conv2d=conv2d), "conv2d(x(1, 1, 1, 1), x(1, 1, 1, 1))")
    assert seen == [(None, 1)]


def test_a_function_that_lacks_an_optional_operand_is_told_so():
    with pytest.raises(BackendFailure, match=r"is called with \(x, weight, bias=...\)"):
        ask(adapter(linear=lambda x, weight: x), program_of("linear(x(2), x(2, 2), x(2))"))


@pytest.mark.parametrize("kinds", [False, True])
def test_a_replaced_op_works_on_kinds_only_if_it_asks(kinds):
    ops = {"add": np.add, "take": np.take, "cast": lambda x, dtype: x.astype(dtype)}
    backend = gl.adapter("numpy").replace(kinds=kinds, **ops)
    for call in ("add(i(2), 1)", "take(b(3), i(2), axis=0)", "cast(x(2), dtype='int32')"):
        assert is_offered(backend, call) == kinds
    for call in ("add(x(2), 1)", "take(x(3), mul(i(2), 1), axis=0)"):
        assert is_offered(backend, call)


@pytest.mark.parametrize("indices", ["given([3])", "given([-4])", "add(given([2]), 1)"])
def test_a_library_that_checks_no_index_is_sent_no_wrong_one(indices):
    backend = adapter(checks_indices=False, add=np.add, take=np.take)
    assert not is_offered(backend, f"take(x(3), {indices}, axis=0)")
    assert is_offered(backend, f"take(x(4), {indices}, axis=0)")
