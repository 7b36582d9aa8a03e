"""ONNX's node tests, on both implementations. With `-s`, it prints the counts."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import gradlaw as gl
from cross_checks import mpfr
from cross_checks.onnx_nodes import FOREIGN, NODES, Lacking, require
from gradlaw.spec.formats import DTYPES, FORMATS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ONNX's generators overflow on purpose
        every = load_model_tests(kind="node")
    graphs = [(case, case.model.graph.node) for case in every]
    return [
        (case, nodes[0]) for case, nodes in graphs if len(nodes) == 1 and nodes[0].op_type in NODES
    ]


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def run(case, node, on):
    """gradlaw's first result, ONNX's, and the distance allowed between them."""
    ((inputs, outputs),) = case.data_sets
    arrays = list(map(as_array, inputs))
    require(arrays[0].dtype.name in DTYPES, FOREIGN)
    # A later operand of integers may be a parameter, so it stays an array.
    given = (
        gl.tensor(x, on=on) if x is arrays[0] or x.dtype.name in FORMATS else x for x in arrays
    )
    operands = [next(given) if name else None for name in node.input]
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    try:
        got, allowed = NODES[node.op_type](*operands, **attributes)
    except gl.FormatMismatch:
        require(arrays[0].dtype.name in FORMATS, "integers or bools, in an op for floats")
        raise
    assert got.on == on
    return got.numpy(), as_array(outputs[0]), allowed


def agrees(got, wanted, allowed):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return False
    if got.dtype.name not in FORMATS:
        return np.array_equal(got, wanted)
    got, wanted = mpfr.as_float64(got), mpfr.as_float64(wanted)
    same = (got.view("u8") == wanted.view("u8")) | (np.isnan(got) & np.isnan(wanted))
    with np.errstate(invalid="ignore"):
        return bool(np.all(same | (np.abs(got - wanted) <= allowed) & (allowed > 0)))


def test_node_cases(cases, on):
    counts, ran, failed = Counter(), set(), []
    for case, node in cases:
        try:
            got, wanted, allowed = run(case, node, on)
        except Lacking as reason:
            counts[f"not run: {reason}"] += 1
            continue
        ran.add(node.op_type)
        counts["ran, by words" if isinstance(allowed, int) else "ran, within a distance"] += 1
        if not agrees(got, wanted, allowed):
            failed.append(case.name)
    print(
        f"\n{len(cases)} cases", *(f"{n:4} {what}" for what, n in sorted(counts.items())), sep="\n"
    )
    assert not failed
    assert ran == set(NODES)


def test_no_distance_hides_a_wrong_result(cases):
    """A result that is off by a thousandth of its largest element is refused."""
    for case, node in cases:
        try:
            got, wanted, allowed = run(case, node, "fast")
        except Lacking:
            continue
        if got.dtype.kind == "f" and got.itemsize >= 4 and got.any() and np.isfinite(got).all():
            wrong = (got + np.abs(got).max() / -1000).astype(got.dtype)
            assert not agrees(wrong, wanted, allowed), case.name
