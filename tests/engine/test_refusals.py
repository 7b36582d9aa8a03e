"""Each bad argument gets its named error, and rank 0 and empty tensors get their results."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.spec.families import BINARY, DECISIONS, UNARY
from gradlaw.spec.ops import OPS

M, IMAGE, WEIGHT = (2, 3), (1, 2, 4, 4), (3, 2, 2, 2)
ALONG = ("sum_along", "mean_along", "max_along", "softmax", "log_softmax", "logsumexp")
Axis, Extent, Rank, Index = gl.BadAxis, gl.BadExtent, gl.BadRank, gl.BadIndex
Broadcast, Window = gl.IncompatibleBroadcast, gl.WindowDoesNotFit

# For each op, a call that is accepted: the operands' shapes, and the parameters.
GOOD = {
    **dict.fromkeys(BINARY, ([M, M], {})),
    **dict.fromkeys([*UNARY, "sum", "mean"], ([M], {})),
    **dict.fromkeys([*ALONG, "unsqueeze"], ([M], {"axis": 1})),
    **dict.fromkeys(["reduce_to", "sum_to_size", "broadcast_to", "reshape"], ([M], {"shape": M})),
    **dict.fromkeys(["layer_norm", "rms_norm"], ([M], {"eps": 0.5})),
    **dict.fromkeys(["max_pool", "avg_pool"], ([IMAGE], {"size": 2, "stride": 1})),
    "cast": ([M], {"dtype": "bf16"}),
    "permute": ([M], {"axes": [1, 0]}),
    "squeeze": ([(2, 1)], {"axis": 1}),
    "concat": ([M, M], {"axis": 1}),
    "flip": ([M], {"axis": 1}),
    "narrow": ([M], {"axis": 1, "start": 1, "length": 2}),
    "pad": ([M], {"axis": 1, "start": 1, "extent": 4}),
    "broadcast_along": ([M], {"axis": 1, "extent": 2}),
    "broadcast_axes": ([M], {"axes": [1], "shape": [2, 4, 3]}),
    "unfold": ([M], {"axis": 1, "size": 2, "stride": 1}),
    "fold": ([M], {"axis": 0, "size": 3, "stride": 1, "extent": 4}),
    "gather": ([M], {"axis": 1, "indices": [2, 2]}),
    "scatter": ([M], {"axis": 0, "indices": [2, 2], "extent": 3}),
    "matmul": ([M, (3, 2)], {}),
    "conv2d": ([IMAGE, WEIGHT], {}),
    "cross_entropy": ([M], {"targets": [0, 2]}),
}


def takers(parameter):
    return [op for op in GOOD if parameter in OPS[op].declared]


# Each is a change to the good call: other parameters, or other `operands`.
BAD = [
    *[(op, {"axis": axis}, Axis) for op in takers("axis") for axis in (3, -4)],
    *[(op, {"axis": axis}, Axis) for op in (*ALONG, "gather", "concat") for axis in (2, -3)],
    *[(op, {"operands": [()], "axis": axis}, Axis) for op in ALONG for axis in (0, -1)],
    *[
        (op, {name: value}, Extent)
        for name, value in product(("size", "stride", "dilation"), (0, -1))
        for op in takers(name)
    ],
    *[
        (op, {name: -1}, Extent)
        for name in ("start", "length", "extent", "padding", "eps")
        for op in takers(name)
    ],
    *[(op, {"shape": [2, -1, 3]}, Extent) for op in takers("shape")],
    *[(op, {"size": 5}, Window) for op in takers("size")],
    *[(op, {"dilation": 4}, Window) for op in takers("dilation")],
    *[(op, {"operands": [M, shape]}, Broadcast) for op in BINARY for shape in ((2,), (0,))],
    *[(op, {"indices": [0, at]}, Index) for op in takers("indices") for at in (3, -1)],
    *[
        (op, {"eps": eps}, Extent)
        for op in takers("eps")
        for eps in (np.inf, np.nan, Fraction(9**999))
    ],
    *[(op, {"operands": [()]}, Rank) for op in (*takers("eps"), "fold", "cross_entropy")],
    *[(op, {"operands": [(2, 4, 4)]}, Rank) for op in ("max_pool", "avg_pool")],
    *[(op, {"operands": [(1, 1, 0, 4)]}, Window) for op in ("max_pool", "avg_pool")],
    *[(op, {"shape": [2]}, Broadcast) for op in ("reduce_to", "sum_to_size", "broadcast_to")],
    *[(op, {"shape": [1, 2, 3]}, gl.NotReducible) for op in ("reduce_to", "sum_to_size")],
    *[("permute", {"axes": axes}, Axis) for axes in ([0], [0, 0], [1, -1], [0, 2], [0, 1, 2])],
    *[("cross_entropy", {"targets": [0, at]}, Index) for at in (3, -1)],
    ("broadcast_to", {"shape": [3]}, Broadcast),
    ("broadcast_to", {"shape": [2**20, 2**20, 2, 3]}, gl.TooLarge),
    ("broadcast_along", {"extent": 0}, Extent),
    ("broadcast_axes", {"axes": [3]}, Axis),
    ("broadcast_axes", {"axes": [1, -2]}, Axis),
    ("broadcast_axes", {"axes": []}, Rank),
    ("broadcast_axes", {"axes": [0]}, Broadcast),
    ("broadcast_axes", {"operands": [()], "axes": [0], "shape": []}, Axis),
    ("reshape", {"shape": [5]}, Extent),
    ("reshape", {"shape": [6] + [1] * 32}, gl.TooLarge),
    ("squeeze", {"axis": 0}, Extent),
    ("squeeze", {"operands": [(2, 0)]}, Extent),
    ("narrow", {"length": 3}, Extent),
    ("narrow", {"start": 4, "length": 0}, Extent),
    ("pad", {"start": 2}, Extent),
    ("concat", {"operands": [M, (2,)]}, Rank),
    ("concat", {"operands": [M, (3, 3)]}, Extent),
    ("fold", {"extent": 5}, Extent),
    ("fold", {"axis": 1}, Axis),
    ("gather", {"operands": [(2, 0)], "indices": [0]}, Index),
    ("scatter", {"indices": [0]}, Extent),
    ("max_along", {"operands": [(2, 0)]}, Extent),
    ("matmul", {"operands": [M, (3,)]}, Rank),
    ("matmul", {"operands": [(), M]}, Rank),
    ("matmul", {"operands": [M, M]}, Extent),
    ("matmul", {"operands": [(2, 1, 1), (3, 1, 1)]}, Broadcast),
    ("max_pool", {"padding": 2}, Window),
    ("conv2d", {"operands": [IMAGE, (2, 2, 2)]}, Rank),
    ("conv2d", {"operands": [IMAGE, (3, 1, 2, 2)]}, Extent),
    ("conv2d", {"operands": [IMAGE, (3, 2, 0, 2)]}, Extent),
    ("conv2d", {"operands": [IMAGE, (3, 2, 2, 5)]}, Window),
    ("cross_entropy", {"targets": [0]}, Extent),
    ("cross_entropy", {"operands": [(2, 0)], "targets": [0, 0]}, Index),
]

NAN, INF = np.nan, np.inf
# A change to the good call, the result's shape, and its elements. Every operand holds ones.
DEGENERATE = [
    *[(op, {"operands": [(), (2, 0)]}, (2, 0), []) for op in BINARY if op not in DECISIONS],
    *[(op, {"operands": [(0, 2)]}, (0, 2), []) for op in UNARY if op not in DECISIONS],
    *[
        (op, {"operands": [(2, 0)]}, (2, 0), [])
        for op in ("softmax", "log_softmax", *takers("eps"))
    ],
    *[(op, {"operands": [(0, 2)]}, (0,), []) for op in ("sum_along", "max_along", "logsumexp")],
    *[(op, {"operands": [()]}, (), [1]) for op in ("sum", "mean", "relu", "abs", "sqrt", "cast")],
    *[(op, {"operands": [()], "shape": []}, (), [1]) for op in ("reshape", "reduce_to")],
    *[(op, {"operands": [(0, 2, 4, 4)]}, (0, 2, 3, 3), []) for op in ("max_pool", "avg_pool")],
    ("log", {"operands": [()]}, (), [0]),
    ("pow", {"operands": [(), ()]}, (), [1]),
    ("sum", {"operands": [(0, 3)]}, (), [0]),
    ("mean", {"operands": [(0, 3)]}, (), [NAN]),
    ("sum_along", {"operands": [(2, 0)]}, (2,), [0, 0]),
    ("mean_along", {"operands": [(2, 0)]}, (2,), [NAN, NAN]),
    ("max_along", {"operands": [(2,)], "axis": 0}, (), [1]),
    ("logsumexp", {"operands": [(2, 0)]}, (2,), [-INF, -INF]),
    ("sum_to_size", {"operands": [(0, 2)], "shape": [1, 2]}, (1, 2), [0, 0]),
    ("broadcast_to", {"shape": [0, 2, 3]}, (0, 2, 3), []),
    ("broadcast_along", {"operands": [()], "axis": -1}, (2,), [1, 1]),
    ("permute", {"operands": [()], "axes": []}, (), [1]),
    ("narrow", {"start": 3, "length": 0}, (2, 0), []),
    ("pad", {"operands": [(1, 0)], "extent": 1}, (1, 1), [0]),
    ("concat", {"operands": [(1, 0), (1, 1), (1, 0)]}, (1, 1), [1]),
    ("unfold", {"operands": [(0, 3)]}, (0, 2, 2), []),
    ("unfold", {"operands": [(1, 2)], "stride": 2**61}, (1, 1, 2), [1, 1]),
    ("fold", {"operands": [(2, 3, 0)]}, (4, 0), []),
    ("gather", {"indices": []}, (2, 0), []),
    ("gather", {"operands": [(2, 0)], "indices": []}, (2, 0), []),
    ("scatter", {"operands": [(0,)], "indices": []}, (3,), [0, 0, 0]),
    ("scatter", {"operands": [(0,)], "indices": [], "extent": 0}, (0,), []),
    ("matmul", {"operands": [(1, 0), (0, 2)]}, (1, 2), [0, 0]),
    ("matmul", {"operands": [(0, 2, 3), (3, 2)]}, (0, 2, 2), []),
    ("conv2d", {"operands": [(1, 0, 1, 1), (1, 0, 1, 1)]}, (1, 1, 1, 1), [0]),
    ("conv2d", {"operands": [(1, 1, 0, 0), (1, 1, 2, 2)], "padding": 1}, (1, 1, 1, 1), [0]),
    ("cross_entropy", {"operands": [(0, 3)], "targets": []}, (), [NAN]),
]


def call(op, change, on, dtype=gl.float32):
    """The changed call, as a function and its operands."""
    shapes, parameters = GOOD[op]
    parameters = parameters | change
    shapes = parameters.pop("operands", shapes)
    operands = [gl.tensor(np.ones(shape), dtype, on=on) for shape in shapes]
    return lambda *operands: getattr(gl, op)(*operands, **parameters), operands


@pytest.mark.parametrize("op", GOOD)
def test_the_named_errors(op, on):
    function, operands = call(op, {}, on)
    assert function(*operands).on == on
    for change, error in [row[1:] for row in BAD if row[0] == op]:
        function, operands = call(op, change, on)
        with pytest.raises(error, match=rf"^{op}\(float32\[.*\(clause op\.{op}\)$"):
            print(change, function(*operands))


@pytest.mark.parametrize("op", [op for op in GOOD if len(GOOD[op][0]) == 2])
def test_formats_are_checked_before_shapes(op, on):
    function, (a, _) = call(op, {}, on)
    with pytest.raises(gl.FormatMismatch):
        function(a, gl.tensor([1] * 5, gl.float16, on=on))


@pytest.mark.parametrize("op", GOOD)
def test_a_malformed_call(op, on):
    names = [name for name in OPS[op].declared if name != "ignore_index"]
    wrong = [{name: value} for name in names for value in (None, "1", True, [1.5], {0})]
    for change in [*wrong, {"dim": 0}, {"operands": []}]:
        function, operands = call(op, change, on)
        with pytest.raises(gl.BadCase, match=op):
            function(*operands)
    function, operands = call(op, {}, on)
    if GOOD[op][1]:
        with pytest.raises(gl.BadCase, match="missing"):
            getattr(gl, op)(*operands)
    with pytest.raises(gl.BadCase, match=op):
        function(*operands, *[None] * 5)


@pytest.mark.parametrize("dtype", [gl.float64, gl.float32, gl.bfloat16], ids=str)
def test_rank_0_and_empty_tensors(dtype, on):
    for op, change, shape, elements in DEGENERATE:
        function, operands = call(op, change, on, dtype)
        y, pullback = gl.vjp(function, *operands)
        assert (y.shape, y.words) == (shape, gl.tensor(elements, y.dtype).words), (op, change)
        for x, gradient in zip(operands, pullback(y), strict=True):
            assert (gradient.dtype, gradient.numpy().shape) == (dtype, x.shape), (op, change)


def test_limits_hold_inside_their_block_only(on):
    x = gl.tensor([1, 2, 3], on=on)
    with gl.limited(gl.Limits(elements=5)):
        for too_large in (lambda: gl.concat(x, x, axis=0), lambda: gl.tensor([0] * 6, on=on)):
            with pytest.raises(gl.TooLarge, match="5 elements"):
                too_large()
    assert gl.concat(x, x, axis=0).shape == (6,)
