"""Adapter: a Python library as a backend, described by a table of one-line entries."""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from gradlaw.backends import mistakes
from gradlaw.backends.arguments import (
    Kernel,
    arguments_of,
    extras_of,
    is_a_new_leaf,
    kind_among_numbers,
    stand_ins,
    with_whole_literals,
)
from gradlaw.backends.base import Backend, BackendFailure, Greeting
from gradlaw.engine.conversions import array_words
from gradlaw.fast.arrays import NUMPY_TYPES, Array, to_array
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import MULTIPLYING
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadIndex, BadRequest, TooLarge, brief, unknown
from gradlaw.spec.families import PUBLIC_OPS
from gradlaw.spec.formats import FORMATS, KINDS, STORAGE_FORMATS, Format
from gradlaw.spec.ops import DERIVATIVES, PARTS, Grad, Jvp
from gradlaw.spec.parameters import as_format
from gradlaw.spec.program import Program, Rules, Step, interpret
from gradlaw.spec.words import Words

Values = dict[str, Any]

_ALIGNMENT = 64
_UNCHECKED = "the library leaves an index outside its axis undefined"


def _unchanged(value: Any) -> Any:
    return value


class Adapter(Backend):
    """A Python library as a backend.

    `ops` maps an op's name to a function of its operands and its named parameters. A literal
    arrives as a Python number, and `cast`'s `dtype` as a numpy dtype. A function refuses by
    raising, and says that a case is not offered by raising NotImplementedError. An axis may count
    from the end, unless `negative_axes` is false. An optional operand arrives by name. A function
    gets an op's extras, such as `conv2d`'s `groups`, only if it names them.

    `dtypes` lists the formats, and any of the kinds bool, int32 and int64. No index outside its
    axis is sent if `checks_indices` is false. `tf32` lists the products that a switch lets use TF32
    at any size, and `switches` says for the report what that switch is.

    `from_numpy` and `to_numpy` convert to the library's tensors and back. For gradients, either
    list `grad(y, cotangent, x)` among the ops, with `track` to mark each input as differentiable,
    or give `vjp(function, x)`, which returns a result and a pullback as JAX's does. For
    forward mode, give `jvp(function, (x,), (tangent,))`, which returns a result and its tangent.
    """

    _not_offered: re.Pattern[str] | None = None
    """The library's own words for what it lacks, where it raises no NotImplementedError."""

    def __init__(
        self,
        name: str,
        *,
        dtypes: Iterable[object],
        ops: Mapping[str, Kernel],
        from_numpy: Callable[[Array], Any] = _unchanged,
        to_numpy: Callable[[Any], Any] = np.asarray,
        track: Callable[[Any], Any] = _unchanged,
        vjp: Kernel | None = None,
        jvp: Kernel | None = None,
        version: str = "",
        device: str = "",
        compiles: bool = False,
        negative_axes: bool = True,
        checks_indices: bool = True,
        tf32: Iterable[str] = (),
        switches: str = "",
    ) -> None:
        converters = {"from_numpy": from_numpy, "to_numpy": to_numpy, "track": track}
        modes = {name: x for name, x in (("vjp", vjp), ("jvp", jvp)) if x is not None}
        _require_functions(converters | modes)
        if not isinstance(name, str):
            raise BadRequest(f"an Adapter's name must be a string, not {brief(name)}")
        if not isinstance(tf32, Iterable):
            raise BadRequest(f'tf32 must list products, such as ["matmul"], not be {brief(tf32)}')
        if isinstance(dtypes, str) or not isinstance(dtypes, Iterable):
            raise BadRequest(f'dtypes must be a list, such as ["float32"], not {brief(dtypes)}')
        self._from_numpy, self._to_numpy, self._track, self._vjp = from_numpy, to_numpy, track, vjp
        self._ops, self._checks_indices, self._jvp = _checked(ops), checks_indices, jvp
        self._stand_ins = {op: stand_ins(op, kernel) for op, kernel in ops.items()}
        self.for_floats: frozenset[str] = frozenset()
        """The replaced ops whose numbers are never of a kind."""
        self.original: Adapter | None = None
        self.replaced: dict[str, Kernel] = {}
        """The adapter that `replace` began with, and what was put in it since."""
        listed = frozenset([*ops, *["grad"] * ("vjp" in modes), *["jvp"] * ("jvp" in modes)])
        every = list(map(as_format, dtypes))
        formats, kinds, storage = (
            tuple(x for x in every if x.name in group)
            for group in (FORMATS, KINDS, STORAGE_FORMATS)
        )
        declared = frozenset([tf32] if isinstance(tf32, str) else tf32)
        for op in declared.difference(MULTIPLYING):
            raise BadRequest(f"tf32: {unknown('product', op, MULTIPLYING)}")
        self.greeting = Greeting(
            name,
            formats,
            listed,
            str(version),
            str(device),
            compiles,
            negative_axes,
            kinds,
            extras_of(ops),
            storage,
            declared,
            str(switches),
        )

    def replace(self, *, kinds: bool = False, **ops: Kernel) -> Self:
        """A copy of this adapter, with these ops replaced or added.

        They get masks and indices where their op has such an operand. Their other operands are
        floats, and with `kinds` they may be integers and bools too.
        """
        changed = copy.copy(self)
        changed._ops = self._ops | _checked(ops)
        changed._stand_ins = self._stand_ins | {op: stand_ins(op, x) for op, x in ops.items()}
        changed.for_floats = self.for_floats - set(ops) if kinds else self.for_floats | set(ops)
        changed.original, changed.replaced = self.original or self, self.replaced | ops
        old = self.greeting
        name = f"{old.name} with its own {', '.join(ops)}"
        changed.greeting = dataclasses.replace(
            old, name=name, ops=old.ops | set(ops), extras=extras_of(changed._ops)
        )
        return changed

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of gradlaw's adapters, as it came."""
        homes = (str(getattr(kernel, "__module__", "")) for kernel in self._ops.values())
        return not self.original and all(x.startswith("gradlaw.backends.") for x in homes)

    def answer(self, program: Program) -> Reply:
        if not self._checks_indices and isinstance(program.refusal(), BadIndex):
            return NotOffered(_UNCHECKED)
        if found := self.for_floats and kind_among_numbers(program, self.for_floats):
            return NotOffered("its own {} gets {} only by replace(kinds=True)".format(*found))
        track = self._track if program.ops & DERIVATIVES else _unchanged
        try:
            with np.errstate(all="ignore"):
                inputs = {name: self._input(x, track) for name, x in program.inputs.items()}
                values = self._evaluate(program, inputs)
                arrays = {name: self._to_numpy(values[name]) for name in program.outputs}
        except BackendFailure:
            raise
        except Exception as error:
            if self._is_not_offered(error):
                return NotOffered(_first_line(error) or "not implemented")
            said = str(error) if isinstance(error, TooLarge) else mistakes.whole_message(error)
            return Refused(type(error).__name__, said)
        return Outputs({name: _words(name, x) for name, x in arrays.items()})

    def _input(self, words: Words, track: Kernel) -> Any:
        tensor = mistakes.some(self._from_numpy(_aligned_copy(to_array(words))), "from_numpy")
        return mistakes.some(track(tensor), "track") if words.dtype.is_float else tensor

    def _is_not_offered(self, error: Exception) -> bool:
        is_said = self._not_offered and self._not_offered.search(f"{type(error).__name__}: {error}")
        return isinstance(error, NotImplementedError) or bool(is_said)

    def _evaluate(self, program: Program, inputs: Values) -> Values:
        return self._run(program, program.steps, inputs)

    def _run(self, program: Program, steps: Iterable[Step], known: Values) -> Values:
        values = dict(known)

        def forward(step: Step, *operands: Any) -> Any:
            if not self._checks_indices:
                self._require_inside(step, values)
            result = self._forward(step, *with_whole_literals(program, step, operands))
            return self._track(result) if is_a_new_leaf(program, step) else result

        rules: Rules[Any] = {
            Grad: partial(self._gradient, program, values),
            Jvp: partial(self._tangent, program, values),
            Op: forward,
        }
        return interpret(steps, values, rules)

    def _require_inside(self, step: Step, values: Values) -> None:
        """Indices that the library has worked out may be other than the spec's."""
        for name in (x for x in step.indices if isinstance(x, str)):
            found = np.asarray(self._to_numpy(values[name]))
            ends = np.unique(found).tolist() if found.dtype.kind == "i" else []
            try:
                step.declaration.check_indices(tuple(values[step.names[0]].shape), ends)
            except BadIndex:
                raise NotImplementedError(_UNCHECKED) from None

    def _arguments(self, step: Step, given: Sequence[Any]) -> tuple[Sequence[Any], Values]:
        operands, named = arguments_of(step, given)
        return operands, self._stand_ins[step.op] | named

    def _forward(self, step: Step, *given: Any) -> Any:
        operands, named = self._arguments(step, given)
        parameters = {
            name: NUMPY_TYPES[value] if isinstance(value, Format) else value
            for name, value in named.items()
        }
        kernel = self._ops[step.op]
        part = parameters.pop("part", None)
        try:
            result = mistakes.some(kernel(*operands, **parameters), f'ops["{step.op}"]')
            return mistakes.part_of(result, PARTS.index(part), step.op) if part else result
        except TypeError:
            mistakes.require_signature(kernel, step, operands, parameters)
            raise

    def _gradient(self, program: Program, values: Values, step: Step, *operands: Any) -> Any:
        if "grad" in self._ops or self._vjp is None:
            return self._forward(step, *operands)
        _, cotangent, x = operands
        pair = self._vjp(self._as_a_function(program, values, step), x)
        return mistakes.gradient_of(mistakes.pullback_of(pair)(cotangent))

    def _tangent(self, program: Program, values: Values, step: Step, *operands: Any) -> Any:
        if "jvp" in self._ops or self._jvp is None:
            return self._forward(step, *operands)
        _, tangent, x = operands
        function = self._as_a_function(program, values, step)
        return mistakes.tangent_of(self._jvp(function, (x,), (tangent,)))

    def _as_a_function(self, program: Program, values: Values, step: Step) -> Kernel:
        """From the value that a derivative is taken by, to the one that it is taken of."""
        y, _, x = step.names
        path = program.between(x, y)
        for inner in path:
            if inner.op in DERIVATIVES and any(
                passed.out == x for passed in program.between(inner.names[2], inner.names[0])
            ):
                raise NotImplementedError("a second derivative with respect to an intermediate")
        return lambda at: self._run(program, path, values | {x: at})[y]


def structure(program: Program) -> str:
    """Everything about a program but its inputs' words: the key for a compiled version of it."""
    shapes = [(name, x.dtype, x.shape) for name, x in program.inputs.items()]
    return repr((shapes, program.steps, program.outputs))


def _aligned_copy(x: Array) -> Array:
    """A SIMD kernel may choose its path by the address, which numpy's own copy leaves to chance."""
    memory = np.empty(x.nbytes + _ALIGNMENT, np.uint8)
    aligned = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    aligned[...] = x
    return aligned


def _words(name: str, converted: Any) -> Words:
    array = mistakes.some(converted, "to_numpy")
    try:
        return array_words(np.asarray(array))
    except Exception as error:
        raise BackendFailure(
            f"the result {name} is not an array of a format or a kind: {error}"
        ) from None


def _checked(ops: Mapping[str, Kernel]) -> dict[str, Kernel]:
    if not isinstance(ops, Mapping):
        raise BadRequest(f"ops must map the name of each op to a function, not be {brief(ops)}")
    for name in ops:
        if name not in PUBLIC_OPS:
            raise BadRequest(unknown("op", name, PUBLIC_OPS))
    _require_functions({f'ops["{name}"]': kernel for name, kernel in ops.items()})
    return dict(ops)


def _require_functions(given: Mapping[str, object]) -> None:
    for name, function in given.items():
        if not callable(function):
            raise BadRequest(f"{name} must be a function, not {brief(function)}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
