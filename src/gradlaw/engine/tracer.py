"""`record`: kernels that write down each primitive as they pass it on."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from gradlaw.engine.tensor import Tensor, data_of, kernels_of, moved, stored, tensor
from gradlaw.fast.kernels import FAST
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.program import Program, Step
from gradlaw.spec.words import Words

# Above every implementation and every earlier recorder, so that a captured tensor, wherever it
# comes from, becomes a leaf of the newest program.
_PRECEDENCES = count(2)


class Named(NamedTuple):
    name: str
    data: Any


class Recorder(Kernels[Named]):
    def __init__(self, inner: Kernels[Any]) -> None:
        self.inner: Kernels[Any] = inner.inner if isinstance(inner, Recorder) else inner
        self.name, self.precedence, self.is_recording = inner.name, next(_PRECEDENCES), True
        self.inputs: dict[str, Words] = {}
        self.steps: list[Step] = []

    def leaf(self, prefix: str, words: Words) -> Named:
        name = f"{prefix}{len(self.inputs)}"
        self.inputs[name] = words
        return Named(name, self.inner.load(words))

    def load(self, words: Words) -> Named:
        return self.leaf("c", words)

    def store(self, data: Named) -> Words:
        return self.inner.store(data.data)

    def run(self, op: Primitive, operands: Sequence[Named]) -> Named:
        name = f"v{len(self.steps)}"
        self.steps.append(Step.of(name, op, tuple(operand.name for operand in operands)))
        return Named(name, self.inner.run(op, [operand.data for operand in operands]))


def record(function: Callable[..., Any], *arguments: object) -> Program:
    """The primitives that `function(*arguments)` applies, as a Program.

    The arguments are the inputs x0, x1, ...; literals and other constants are further inputs,
    whose names start with c. The function returns a tensor or a sequence of them.
    """
    tensors = [tensor(argument) for argument in arguments]
    recorder = Recorder(max(map(kernels_of, tensors), key=lambda k: k.precedence, default=FAST))
    leaves = [Tensor(recorder, recorder.leaf("x", stored(x)), x.dtype, x.shape) for x in tensors]
    try:
        returned = function(*leaves)
    finally:
        recorder.is_recording = False
    results = returned if isinstance(returned, list | tuple) else [returned]
    if not all(isinstance(result, Tensor) for result in results):
        raise BadCase(f"the function must return tensors, not {brief(returned)}")
    outputs = tuple(data_of(moved(result, recorder)).name for result in results)
    return Program(dict(recorder.inputs), tuple(recorder.steps), outputs)
