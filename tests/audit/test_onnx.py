import contextlib
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from commands import gradlaw
from gradlaw.audit import onnx_graph
from gradlaw.audit.job import Audit
from gradlaw.audit.outcome import Request
from gradlaw.formulas import onnx as table
from gradlaw.spec.errors import BadRequest

pytestmark = pytest.mark.slow

ENCODER = """
<ir_version: 8, opset_import: ["": 13]>
encoder (int64[2, 5] ids) => (float[2, 5, 16] y) {
    x = Gather(table, ids)
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    two = Constant<value_float = 2.0>()
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    lifted = Add(variance, eps)
    scale = Sqrt(lifted)
    normalised = Div(centred, scale)
    weighted = Mul(normalised, gain)
    shifted = Add(weighted, gain)
    product = MatMul(shifted, weight)
    y = Softmax(product)
}
"""


@pytest.fixture(autouse=True)
def encoder():
    model, dice = parser.parse_model(ENCODER), np.random.default_rng(0)
    shapes = {"table": (9, 16), "gain": (16,), "weight": (16, 16)}
    weights = {name: dice.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for name, array in (weights | {"eps": np.float32(1e-5)}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    for node in model.graph.node:
        node.name = f"/encoder/layer.0/{node.output[0]}"
    onnx.save(model, "m.onnx", save_as_external_data=True, size_threshold=100, location="weights")
    np.savez("in.npz", ids=dice.integers(9, size=(2, 5)), unused=np.zeros(1))


def audited(*more):
    done = gradlaw("audit", "m.onnx", "--inputs", "in.npz", "--json", "r.json", *more)
    return done, json.loads(Path("r.json").read_text())


def test_every_node_is_judged_and_the_optimised_graph_is_told_apart():
    done, document = audited("--save", "t")
    assert done.returncode == 0 and len(document["results"]) == 13
    assert {(x["module"], x["verdict"] in ("exact", "allowed")) for x in document["results"]} == {
        ("encoder.layer.0", True)
    }
    assert document["optimised"]["added"] == {"LayerNormalization": 1}
    assert "were not judged: 1 LayerNormalization" in " ".join(done.stdout.split())
    assert audited("--against", "t")[1]["against"]["compared"] == 13


def test_a_wrong_node_is_the_only_one_accused(monkeypatch):
    right = onnx_graph._Graph.run

    def run(self, node, given):
        return [
            y * np.float32(1.001) if node.op_type == "MatMul" else y
            for y in right(self, node, given)
        ]

    monkeypatch.setattr(onnx_graph._Graph, "run", run)
    done, document = audited()
    wrong = [x["node"] for x in document["results"] if x["verdict"] == "violation"]
    assert done.returncode == 1 and wrong == ["/encoder/layer.0/product"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda: np.savez("in.npz", other=np.zeros(1)), "the model needs ids"),
        (lambda: np.savez("in.npz", ids=np.zeros((2, 5), np.float32)), "cannot run it"),
        (lambda: np.savez("in.npz", ids=np.full((2, 5), 99)), "cannot run it"),
        (lambda: np.savez("in.npz", ids=np.array([{}])), "pickled"),
        (lambda: Path("m.onnx").write_bytes(Path("m.onnx").read_bytes()[:200]), "no whole ONNX"),
        (lambda: Path("m.onnx").write_text(""), "no ONNX model"),
        (lambda: Path("m.onnx").unlink(), "cannot be read"),
        (lambda: Path("weights").unlink(), "weights"),
    ],
)
def test_bad_input_is_named(spoil, said):
    spoil()
    done, document = audited()
    assert done.returncode == 2 and said in done.stderr and not document["passed"]


def onnxs_own_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in (x for x in cases if len(x.model.graph.node) == 1):
        given = case.data_sets[0][0]
        is_plain = all(isinstance(x, np.ndarray | np.generic) for x in given)
        if is_plain and table.row_for(case.model.graph.node[0].op_type, 24):
            yield case.name, case.model, given


def test_onnx_runtime_passes_the_table_on_onnxs_own_cases():
    audit = Audit(Request())
    for name, model, given in onnxs_own_cases():
        model.ir_version, model.graph.node[0].name = min(model.ir_version, 12), name
        model.opset_import[0].version = min(model.opset_import[0].version, 24)
        onnx.save(model, "case.onnx")
        np.savez("case.npz", **{x.name: a for x, a in zip(model.graph.input, given, strict=True)})
        with contextlib.suppress(BadRequest):
            onnx_graph.audit_graph(audit, Path("case.onnx"), Path("case.npz"))
    records = audit.outcome.records
    # It leaves the dilation out of the padding, and gives fewer windows than these cases expect.
    wrong = {x.site.node for x in records if x.verdict in ("violation", "inconclusive")}
    assert wrong == {f"test_averagepool_1d_dilations_same_{x}" for x in ("upper", "lower")}
    assert len({x.op for x in records if x.verdict.passes}) > 95


@pytest.mark.parametrize("narrow", ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "BFLOAT16"])
def test_a_value_of_a_type_that_numpy_lacks_reaches_the_next_node_whole(narrow):
    text = f"""
    <ir_version: 10, opset_import: ["": 21]>
    through (float[4] x) => (float[4] y) {{
        narrow = Cast<to = {getattr(onnx.TensorProto, narrow)}>(x)
        y = Cast<to = 1>(narrow)
    }}
    """
    onnx.save(parser.parse_model(text), "m.onnx")
    np.savez("in.npz", x=np.float32([1, 2.5, -3, 96]))
    done, document = audited()
    assert (done.returncode, document["optimised"]["largest_difference"]) == (0, 0)
    assert document["results"][1]["verdict"] == "exact"


@pytest.mark.parametrize(
    ("name", "module"), [("./a/b", "a"), ("a/" * 3000, ".".join("a" * 64))], ids=["dot", "deep"]
)
def test_a_node_may_have_any_name(name, module):
    model = onnx.load("m.onnx")
    model.graph.node[0].name = name
    onnx.save(model, "m.onnx")
    done, document = audited("--html", "r.html")
    assert (done.returncode, document["results"][0]["module"]) == (0, module)
