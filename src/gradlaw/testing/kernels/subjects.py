"""From what a user asks for to a kernel that is ready to be examined, in each format."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from gradlaw.engine.conversions import array_words
from gradlaw.fast.arrays import Array, as_float64, rounded, to_array
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest, brief, unknown
from gradlaw.spec.formats import Format
from gradlaw.spec.parameters import as_format
from gradlaw.spec.shapes import Shape
from gradlaw.testing.kernels import libraries
from gradlaw.testing.kernels.arguments import Arguments, is_module, is_tensor
from gradlaw.testing.kernels.examiner import KernelExaminer
from gradlaw.testing.kernels.extents import axes_from, extents_of, find_limits, tie_multiples
from gradlaw.testing.kernels.families import ORDINARY
from gradlaw.testing.kernels.memory import USUAL, placing
from gradlaw.testing.kernels.operands import Operand, read_ranges, read_shapes
from gradlaw.testing.kernels.references import Declined, Reference
from gradlaw.testing.kernels.report import ACCUMULATORS
from gradlaw.testing.kernels.runners import COTANGENT, Slot

_USUAL_EXTENTS = (3, 5, 4, 2)


@dataclass(frozen=True)
class Request:
    """The arguments of `check_function` that say what the kernel is."""

    kernel: Any
    reference: Any = None
    like: Any = None
    args: Any = None
    kwargs: Mapping[str, Any] | None = None
    shapes: Any = None
    dtypes: object = None
    within: Any = None
    gradients: bool | Sequence[str] = True
    order: int = 1
    backward: Callable[..., Any] | None = None
    inplace: Any = ()
    accumulator: str = "stepwise"
    library: str | None = None
    device: str | None = None

    @property
    def formula(self) -> Any:
        return self.like if self.reference is None else self.reference

    @property
    def has_examples(self) -> bool:
        return self.args is not None or self.kwargs is not None


def _require_sense(request: Request) -> None:
    if not callable(request.kernel):
        raise BadRequest(f"the kernel must be a function, not {brief(request.kernel)}")
    if (request.reference is None) == (request.like is None):
        raise BadRequest("give either reference=, in torch or JAX, or like=, in gradlaw's ops")
    if not callable(request.formula):
        wanted = (
            "reference must be a function"
            if request.like is None
            else "like must be a function of gradlaw ops"
        )
        raise BadRequest(f"{wanted}, not {brief(request.formula)}")
    if request.accumulator not in ACCUMULATORS:
        raise BadRequest(unknown("accumulator", request.accumulator, ACCUMULATORS))
    if request.library not in (None, *libraries.LIBRARIES):
        raise BadRequest(unknown("library", request.library, libraries.LIBRARIES))
    if request.order not in (1, 2) or (request.order == 2 and request.backward):
        raise BadRequest("order is 1, or 2 for second derivatives by the library's own autodiff")
    if not (
        request.args is None or isinstance(request.args, list | tuple) or is_tensor(request.args)
    ):
        raise BadRequest(f"args must be a tuple of example arguments, not {brief(request.args)}")


def _formats(dtypes: object) -> list[Format]:
    formats = list(map(as_format, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    if not formats:
        raise BadRequest("dtypes is empty, so there is nothing to check")
    if kinds := [dtype for dtype in formats if not dtype.is_float]:
        raise BadRequest(f"dtypes takes formats of floats, and not {kinds[0]}")
    return formats


def _array(tensor: Any) -> Array:
    """Narrow integers stay as they are, since the kernel must get those."""
    array, name = to_array(array_words(tensor)), str(tensor.dtype).removeprefix("torch.")
    return array.astype(name) if name in ("int8", "uint8", "int16") else array


def _strides(tensor: Any) -> Shape | None:
    if isinstance(tensor, np.ndarray):
        return tuple(max(step, 0) // tensor.itemsize for step in tensor.strides)
    return tuple(tensor.stride()) if hasattr(tensor, "stride") else None


def _from_examples(request: Request) -> tuple[Arguments, list[Operand]]:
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


def _from_shapes(request: Request) -> tuple[Arguments, list[Operand]]:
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


def _in_format(operands: Sequence[Operand], dtype: Format | None) -> list[Operand]:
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


def _runs_in(
    library: str, function: Any, arguments: Arguments, operands: Sequence[Operand]
) -> bool:
    """Whether it takes that library's arrays, and gives one back."""
    with suppress(Exception), np.errstate(all="ignore"):
        runner, tensors = libraries.runner_class(library)(function, arguments, operands), []
        for x in operands:
            place = placing(x.example.shape, USUAL, (), None)
            # numpy's functions refuse a torch tensor only if it is tracked.
            runner.fill(
                slot := Slot(place, place.image(x.example)),
                x.example.dtype,
                has_gradient=True,
                is_written=False,
            )
            tensors.append(slot.tensor)
        returned = arguments.called(function, tensors)
        first = returned[0] if isinstance(returned, list | tuple) else returned
        return libraries.library_of_a_tensor(first) == library
    return False


def _library(
    request: Request, function: Any, arguments: Arguments, operands: Sequence[Operand]
) -> str:
    if request.library:
        return request.library
    if request.has_examples:
        return libraries.library_of_a_tensor(next(iter(arguments.tensors.values())))
    named = libraries.candidates(request.kernel)
    taken = (x for x in named if len(named) == 1 or _runs_in(x, function, arguments, operands))
    return next(taken, named[0])  # if it runs in none, the check shows its error


def _library_of_the_reference(request: Request, of_the_kernel: str) -> str:
    if request.like is not None:
        return "gradlaw"
    named = [x for x in libraries.named_by(request.reference) if x != "numpy"]
    found = named[0] if len(named) == 1 else of_the_kernel
    if found == "numpy":
        raise BadRequest("reference must be a torch or a JAX function; like= takes gradlaw's ops")
    return found


def _chosen(given: Any, names: Sequence[str], positional: Sequence[str]) -> list[str]:
    """Operands by name or by position. The name of a list stands for all that is in it."""
    found = []
    for each in given if isinstance(given, list | tuple | set) else [given]:
        name = positional[each] if type(each) is int and 0 <= each < len(positional) else each
        if not (own := [x for x in names if x == name or x.startswith(f"{name}.")]):
            raise BadRequest(unknown("operand", name, names))
        found += own
    return found


def _mark_gradients(
    request: Request, library: str, arguments: Arguments, operands: Sequence[Operand]
) -> None:
    floats, has_autodiff = (
        [x.name for x in operands if x.dtype],
        library != "numpy" or request.backward,
    )
    if not isinstance(request.gradients, bool):
        wanted = _chosen(request.gradients, floats, arguments.positional)
        if wanted and not has_autodiff:
            raise BadRequest("numpy has no autodiff, so a gradient needs backward=")
    elif not (request.gradients and has_autodiff):
        wanted = []
    elif any(x.has_gradient for x in operands) or (
        request.has_examples and library == "torch" and not request.backward
    ):
        wanted = [x.name for x in operands if x.has_gradient]
    else:
        wanted = [x.name for x in operands if x.varies]
    for x in operands:
        x.has_gradient = x.name in wanted


def examiners(request: Request) -> Iterator[tuple[Format, KernelExaminer]]:
    _require_sense(request)
    formats = [None] if request.dtypes is None else _formats(request.dtypes)
    arguments, given = (_from_examples if request.has_examples else _from_shapes)(request)
    if not any(x.dtype for x in given):
        raise BadRequest("args holds no tensor of floats, so there is nothing to check")
    for x, span in zip(given, read_ranges(request.within, len(given)), strict=True):
        x.within = span
    function, names = request.kernel, [x.name for x in given]
    if isinstance(function, type) and hasattr(function, "apply"):  # an autograd.Function
        function = function.apply
    library = _library(request, function, arguments, _in_format(given, formats[0]))
    _mark_gradients(request, library, arguments, given)
    everything = [*names, COTANGENT]
    inplace = (
        everything * request.inplace
        if isinstance(request.inplace, bool)
        else _chosen(request.inplace, everything, arguments.positional)
    )
    devices = (
        str(x.device) for x in arguments.tensors.values() if getattr(x, "is_cpu", True) is False
    )
    device = request.device or next(devices, "cpu")
    compiles = library == "jax" or libraries.is_compiled(request.kernel)
    for dtype in formats:
        operands = _in_format(given, dtype)
        reference = Reference(
            request.formula, _library_of_the_reference(request, library), arguments, operands
        )
        try:
            formula = reference.formula([x.example for x in operands])
        except Declined as error:
            where = (
                "the examples"
                if request.has_examples
                else f"shapes={[x.example.shape for x in operands]}"
            )
            raise BadRequest(
                f"the {'formula' if request.like else 'reference'} fails on {where}: {error}"
            ) from error.__cause__
        if request.has_examples:
            find_limits(reference, formula.program)
        if request.has_examples and request.shapes is None:
            tie_multiples(reference)
        written = [*inplace, *(names[at] for at in formula.written.values())]
        runner = libraries.runner_class(library)(
            function, arguments, operands, request.backward, written, device, compiles
        )
        lead = next(x.dtype for x in operands if x.dtype)
        yield lead, KernelExaminer(runner, reference, formula, request.accumulator, request.order)
