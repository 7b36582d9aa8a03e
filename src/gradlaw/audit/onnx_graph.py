"""Runs an ONNX model one node at a time on ONNX Runtime, and hands each node to an audit."""

import ctypes
import inspect
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

# ONNX Runtime reads this as it is imported. Its telemetry would report every session.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnx
import onnxruntime
from onnx import helper, numpy_helper

from gradlaw.audit.calls import Call, Result, Site
from gradlaw.audit.job import Audit
from gradlaw.audit.outcome import Outcome, Record
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of
from gradlaw.files.tensor_files import reading, tensors_in
from gradlaw.formulas.onnx import row_for
from gradlaw.formulas.scene import NoFormula, Scene
from gradlaw.reports.lines import several
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.values import Value
from gradlaw.spec.verdicts import Verdict

Values = dict[str, Any]

_QUIET, _LARGEST_EMBEDDED, _DEEPEST_SCOPE = 4, 2**30, 64
# `run` refuses these, or hands their words back as if they were integers.
_NOT_NUMPYS = ("tensor(bfloat16)", "tensor(float8")


def _first_line(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


def _session(model: bytes | Path, optimised_to: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _QUIET
    if optimised_to:
        options.optimized_model_filepath = str(optimised_to)
        external = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(external, "weights")
    else:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _outputs(session: Any, feed: Values) -> list[Any]:
    ends = (*session.get_inputs(), *session.get_outputs())
    if not any(x.type.startswith(_NOT_NUMPYS) for x in ends):
        return list(session.run(None, feed))
    arrays = {name: np.asarray(x, order="C") for name, x in feed.items()}  # they lend their memory
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
            bits_of(x), helper.np_dtype_to_tensor_dtype(x.dtype)
        )
        for name, x in arrays.items()
    }
    return list(map(_array_of, session.run_with_ort_values(None, values)))


def _array_of(value: Any) -> Array:
    if not value.data_type().startswith(_NOT_NUMPYS):
        return np.array(value.numpy())
    data = bytearray(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()))
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    return np.frombuffer(data, dtype).reshape(value.shape())


def _declared(name: str, value: Any) -> Any:
    if isinstance(value, list):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, kind, None)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
    )


def _names_read(node: Any) -> Iterator[str]:
    """A branch or a loop also reads what lies around it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (name for inner in graph.node for name in _names_read(inner))
            yield from (output.name for output in graph.output)


class _Graph:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.weights = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
        self.opset = next((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), 0)

    def run(self, node: Any, given: Values) -> list[Any]:
        """A weight stays one, since a kernel may pack it beforehand."""
        own = (name for name, value in given.items() if value is self.weights.get(name))
        fixed = {name: given[name] for name in own if given[name].nbytes < _LARGEST_EMBEDDED}
        feed = {name: value for name, value in given.items() if name not in fixed}
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        weights = [numpy_helper.from_array(array, name) for name, array in fixed.items()]
        graph = helper.make_graph(
            [node], "node", [_declared(*each) for each in feed.items()], outputs, weights
        )
        versions = {
            "ir_version": max(self.model.ir_version, 4),
            "opset_imports": self.model.opset_import,
        }
        model = helper.make_model(graph, functions=self.model.functions, **versions)
        return _outputs(_session(model.SerializeToString()), feed)


class NodeCall(Call):
    backend = "onnxruntime"

    def __init__(self, graph: _Graph, node: Any, given: Values, returned: Sequence[Any]) -> None:
        self.graph, self.node, self.given, self.op = graph, node, given, _op_of(node)
        self.names = [name for name in node.input if name]
        self.operands = [given[name] for name in self.names]
        self.operand_names = ["x"] * len(self.names)
        found = iter(returned)
        self.results = [
            Result(f"output {at + 1}", next(found) if name else None)
            for at, name in enumerate(node.output)
        ]
        self.is_random = node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        attributes = (x.SerializeToString(deterministic=True) for x in node.attribute)
        self.settings = (*map(bool, node.input), *attributes)

    def formula(self, scene: Scene, operands: Sequence[Value]) -> object:
        row = (
            None if self.node.domain not in ("", "ai.onnx") else row_for(self.op, self.graph.opset)
        )
        rest = iter(operands)
        inputs = [next(rest) if name else None for name in self.node.input]
        attributes = {x.name: _plain(helper.get_attribute_value(x)) for x in self.node.attribute}
        try:
            inspect.signature(row).bind(*inputs, **attributes)  # type: ignore[arg-type]
        except TypeError:
            raise NoFormula("") from None
        assert row
        return row(*inputs, **attributes)

    def again(self, changed: Mapping[int, Array]) -> "NodeCall | None":
        given = self.given | {self.names[at]: np.array(x, order="C") for at, x in changed.items()}
        try:
            return NodeCall(self.graph, self.node, given, self.graph.run(self.node, given))
        except Exception:  # ONNX Runtime's errors have no common base
            return None


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _op_of(node: Any) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def _is_readable(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray)
    return is_array and (
        value.dtype in FORMAT_OF or (value.dtype.kind in "iu" and value.itemsize < 4)
    )


def _inputs(path: Path | None) -> dict[str, Array]:
    if path is None:
        return {}
    with ExitStack() as closing:
        stored = tensors_in(path, None, closing)
        with reading(path):
            return {name: each.loaded() for name, each in stored.items()}


def _loaded(path: Path) -> Any:
    try:
        model = onnx.load(path, format="protobuf")
    except OSError as error:
        raise BadRequest(f"{path}: cannot be read: {error.strerror or error}") from None
    except Exception as error:
        raise BadRequest(f"{path}: this is no whole ONNX model: {_first_line(error)}") from None
    if not model.graph.node:
        raise BadRequest(f"{path}: this is no ONNX model, or it has no node")
    return model


def _fitted(model: Any, inputs: dict[str, Array]) -> dict[str, Array]:
    """A tokenizer gives more than some models take, and a .npy file has no name."""
    names = [x.name for x in model.graph.input]
    owed = [x for x in names if x not in {weight.name for weight in model.graph.initializer}]
    inputs = {owed[0]: inputs[""]} if list(inputs) == [""] and len(owed) == 1 else inputs
    if missing := [name for name in owed if name not in inputs]:
        raise BadRequest(
            f"the model needs {', '.join(missing)}: give a .npz file of them with --inputs"
        )
    return {name: array for name, array in inputs.items() if name in names}


def _as_users_run_it(path: Path, inputs: Values) -> tuple[Counter[str], list[Any]]:
    """The ops of the optimised graph, and its outputs."""
    with TemporaryDirectory() as folder:
        try:
            outputs = _outputs(_session(path, Path(folder, "model.onnx")), inputs)
        except Exception as error:
            raise BadRequest(f"{path}: ONNX Runtime cannot run it: {_first_line(error)}") from None
        optimised = onnx.load(Path(folder, "model.onnx"), load_external_data=False)
        return Counter(map(_op_of, optimised.graph.node)), outputs


def _largest_difference(judged: Any, run: Any) -> float:
    """Infinite where two outputs differ in more than finite numbers."""
    if not (_is_readable(judged) and _is_readable(run)):
        return 0 if repr(judged) == repr(run) else math.inf
    if judged.shape != run.shape:
        return math.inf
    is_other = (judged != run) & ((judged == judged) | (run == run))
    gaps = np.abs(judged[is_other].astype(np.float64) - run[is_other].astype(np.float64))
    return float(np.nan_to_num(gaps, nan=math.inf, posinf=math.inf).max(initial=0))


def _tell_of_optimisation(
    outcome: Outcome, judged: Counter[str], run: Counter[str], gap: float
) -> None:
    added = run - judged
    listed = ", ".join(f"{count:,} {op}" for op, count in added.most_common())
    outputs = f"differ from the judged ones by up to {gap:.2g}" if gap else "equal the judged ones"
    outcome.notes.append(
        f"What was judged is the file's own graph of {several(judged.total(), 'node')}, each run"
        f" alone. By default ONNX Runtime optimises that to {run.total():,}"
        + f", and these new ones were not judged: {listed}" * bool(added)
        + f". The optimised graph's outputs {outputs if gap < math.inf else 'are others'}."
    )
    outcome.details["optimised"] = {
        "nodes": run.total(),
        "added": dict(added),
        "removed": dict(judged - run),
        "largest_difference": gap if gap < math.inf else None,
    }


def audit_graph(audit: Audit, path: Path, inputs_path: Path | None) -> None:
    audit.outcome.subject = f"{path.name} on onnxruntime {onnxruntime.__version__}"
    graph = _Graph(model := _loaded(path))
    inputs = _fitted(model, _inputs(inputs_path))
    optimised, outputs = _as_users_run_it(path, inputs)
    values, nodes = graph.weights | inputs, model.graph.node
    last_use = {name: at for at, node in enumerate(nodes) for name in _names_read(node)}
    wanted = [output.name for output in model.graph.output]
    for at, node in enumerate(nodes):
        given = {name: values[name] for name in _names_read(node) if name in values}
        scopes = re.findall(r"[^/.]+", node.name.rpartition("/")[0])
        site = Site(".".join(scopes[:_DEEPEST_SCOPE]), node=node.name)
        try:
            returned = graph.run(node, given)
        except Exception as error:
            raise BadRequest(
                f"{path}: the node {node.name or at} cannot be run alone: {_first_line(error)}"
            ) from None
        if not audit.wants(site):
            audit.outcome.left_out += 1
        elif all(map(_is_readable, (*given.values(), *returned))):
            audit.judge(_op_of(node), [(site, NodeCall(graph, node, given, returned))])
        else:
            audit.note(
                Record(
                    _op_of(node), site, None, Verdict.UNSUPPORTED, "a value of none of the formats"
                )
            )
        values |= zip(filter(None, node.output), returned, strict=True)
        for name in (x for x in given if last_use[x] == at and x not in wanted):
            del values[name]
    gap = max(map(_largest_difference, map(values.get, wanted), outputs), default=0)
    _tell_of_optimisation(audit.outcome, Counter(map(_op_of, nodes)), optimised, gap)
