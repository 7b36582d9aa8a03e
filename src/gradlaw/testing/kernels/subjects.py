"""From what a user asks for to a kernel that is ready to be examined, in each format."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gradlaw.files.profiles import chosen_profile
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.spec.formats import Format
from gradlaw.testing.kernels import libraries
from gradlaw.testing.kernels.arguments import Arguments
from gradlaw.testing.kernels.devices import device_profile, with_the_overflow_of
from gradlaw.testing.kernels.examiner import KernelExaminer
from gradlaw.testing.kernels.examples import from_examples, from_shapes, in_format
from gradlaw.testing.kernels.extents import find_limits, tie_multiples
from gradlaw.testing.kernels.memory import USUAL, placing
from gradlaw.testing.kernels.operands import Operand, read_ranges
from gradlaw.testing.kernels.references import Declined, Reference
from gradlaw.testing.kernels.request import Request, formats_of, require_sense
from gradlaw.testing.kernels.runners import COTANGENT, Slot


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
    require_sense(request)
    formats = [None] if request.dtypes is None else formats_of(request.dtypes)
    arguments, given = (from_examples if request.has_examples else from_shapes)(request)
    if not any(x.dtype for x in given):
        raise BadRequest("args holds no tensor of floats, so there is nothing to check")
    for x, span in zip(given, read_ranges(request.within, len(given)), strict=True):
        x.within = span
    function, names = request.kernel, [x.name for x in given]
    if isinstance(function, type) and hasattr(function, "apply"):  # an autograd.Function
        function = function.apply
    library = _library(request, function, arguments, in_format(given, formats[0]))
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
    given_profile = chosen_profile(request.profile, exact=False)
    for dtype in formats:
        operands = in_format(given, dtype)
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
        yield (
            lead,
            KernelExaminer(
                runner,
                reference,
                formula,
                request.accumulator,
                request.order,
                with_the_overflow_of(reference.library, device_profile(given_profile, device)),
                bool(given_profile),
            ),
        )
