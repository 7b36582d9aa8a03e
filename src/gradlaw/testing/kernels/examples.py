"""A kernel's operands, from example tensors or from shapes alone."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from gradlaw.engine.conversions import array_words
from gradlaw.fast.arrays import Array, as_float64, rounded, to_array
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import Format, refuse_storage
from gradlaw.spec.shapes import Shape
from gradlaw.testing.kernels.arguments import Arguments, is_module, is_tensor
from gradlaw.testing.kernels.extents import axes_from, extents_of
from gradlaw.testing.kernels.families import ORDINARY
from gradlaw.testing.kernels.operands import Operand, read_shapes
from gradlaw.testing.kernels.request import Request

_USUAL_EXTENTS = (3, 5, 4, 2)


def _array(tensor: Any) -> Array:
    """Narrow integers stay as they are, since the kernel must get those."""
    refuse_storage((words := array_words(tensor)).dtype)
    array, name = to_array(words), str(tensor.dtype).removeprefix("torch.")
    return array.astype(name) if name in ("int8", "uint8", "int16") else array


def _strides(tensor: Any) -> Shape | None:
    if isinstance(tensor, np.ndarray):
        return tuple(max(step, 0) // tensor.itemsize for step in tensor.strides)
    return tuple(tensor.stride()) if hasattr(tensor, "stride") else None


def from_examples(request: Request) -> tuple[Arguments, list[Operand]]:
    args = [request.args] if is_tensor(request.args) else request.args or ()
    arguments = Arguments(args, request.kwargs or {}, request.formula, request.kernel)
    examples = {name: _array(x) for name, x in arguments.tensors.items()}
    if empty := [name for name, x in examples.items() if not x.size]:
        raise BadRequest(f"the example of {empty[0]} has no element")
    # A number among the arguments may be an extent, and a parameter's are the module's own.
    own = list(examples.values())[: len(examples) - len(arguments.parameters)]
    fixed = arguments.numbers.union(*(x.shape for x in list(examples.values())[len(own) :]))
    axes = axes_from([x.shape for x in examples.values()], fixed)
    if request.shapes is not None:
        if len(given := read_shapes(request.shapes, len(own))) != len(own):
            raise BadRequest(
                f"shapes must hold one shape for each of the {len(own)} tensors in args"
            )
        axes[: len(own)] = given
    operands = [
        Operand(name, x, each, _strides(tensor), bool(getattr(tensor, "requires_grad", False)))
        for (name, x), each, tensor in zip(
            examples.items(), axes, arguments.tensors.values(), strict=True
        )
    ]
    extents_of(operands)
    return arguments, operands


def from_shapes(request: Request) -> tuple[Arguments, list[Operand]]:
    formula = request.formula.forward if is_module(request.formula) else request.formula
    try:
        signature = inspect.signature(formula)
    except ValueError:
        raise BadRequest("the reference does not say what it takes, so give args=") from None
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    count = sum(x.kind in kinds and x.default is x.empty for x in signature.parameters.values())
    shapes = read_shapes(
        ("rows", "columns") if request.shapes is None else request.shapes, count or 1
    )
    try:
        signature.bind(*shapes)
    except TypeError as error:
        raise BadRequest(
            f"shapes must hold one shape for each operand of the formula: {error}"
        ) from None
    names = dict.fromkeys(axis.name for shape in shapes for axis in shape if axis.name)
    extents = dict(zip(names, cycle(_USUAL_EXTENTS)))
    blanks = []
    for shape in (tuple(axis.at(extents) for axis in each) for each in shapes):
        limits.check_shape(shape)
        blanks.append(np.zeros(shape, np.float32))
    arguments = Arguments(blanks, {}, request.formula, None)
    pairs = zip(arguments.tensors.items(), shapes, strict=True)
    return arguments, [Operand(name, x, axes, is_given=False) for (name, x), axes in pairs]


def in_format(operands: Sequence[Operand], dtype: Format | None) -> list[Operand]:
    """The operands that are in the first one's format change. A weight in another stays."""
    lead, extents, found = (
        next((x.dtype for x in operands if x.dtype), None),
        extents_of(operands),
        [],
    )
    for x in operands:
        changes = dtype and x.dtype is lead and not x.is_a_setting
        found.append(
            replace(
                x,
                example=rounded(as_float64(x.example), dtype) if dtype and changes else x.example,
                ignored=[],
            )
        )
        if not x.is_given:
            found[-1].example = found[-1].drawn(
                extents, ORDINARY, np.random.default_rng(len(found))
            )
    return found
