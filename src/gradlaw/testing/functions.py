"""`check_function`: a user's own kernel, judged against its reference; and its lock and gate."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gradlaw.reports.lines import several
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest, brief, unknown
from gradlaw.testing.kernels import locks
from gradlaw.testing.kernels.check import Check
from gradlaw.testing.kernels.libraries import name_of
from gradlaw.testing.kernels.plan import EFFORTS
from gradlaw.testing.kernels.report import Tally
from gradlaw.testing.kernels.request import Request
from gradlaw.testing.kernels.subjects import examiners


class KernelWarning(UserWarning):
    """A kernel has passed, but is less accurate than its reference, or was judged only in part."""


def check_function(
    kernel: Callable[..., Any],
    *,
    reference: Callable[..., Any] | None = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    like: Callable[..., Any] | None = None,
    shapes: Sequence[Any] | None = None,
    dtypes: object = None,
    within: Sequence[Any] | None = None,
    gradients: bool | Sequence[str] = True,
    order: int = 1,
    backward: Callable[..., Any] | None = None,
    inplace: bool | str | int | Sequence[str | int] = (),
    accumulator: str = "stepwise",
    library: str | None = None,
    device: str | None = None,
    profile: str | PathLike[str] | None = None,
    budget: str = "standard",
    seed: int = 0,
) -> Report:
    """Asserts that a kernel gives what its reference means, in its values and its gradients.

    `reference` is a plain torch or JAX function or module, and `like` the same in gradlaw's ops.
    `args` and `kwargs` are an example call, whose tensors are varied in values, extents and
    layouts. `shapes` names the extents that vary, as in `[("n", 64), (64,)]`. `inplace` names the
    operands that the kernel may overwrite, and `order=2` asks for second derivatives.
    docs/testing.md has the rest.
    """
    __tracebackhide__ = True
    request = Request(
        *(kernel, reference, like, args, kwargs, shapes, dtypes, within, gradients, order),
        *(backward, inplace, accumulator, library, device, profile),
    )
    return _checked(request, budget, seed, None)


def lock_function(kernel: Callable[..., Any], path: str | PathLike[str], **options: Any) -> Report:
    """Checks a kernel as `check_function` does, and then writes its words on those cases."""
    __tracebackhide__ = True
    if Path(path).exists():  # nothing else is replaced
        locks.read_lock(Path(path))
    cases: list[locks.LockedCase] = []
    report = _checked(*_read(kernel, options), cases)
    locks.write_lock(Path(path), cases)
    return Report(
        closing=[*report.closing, f"{several(len(cases), 'case')} locked in {path}"],
        document=report.document,
    )


def gate_function(kernel: Callable[..., Any], path: str | PathLike[str], **options: Any) -> Report:
    """Asserts that a kernel gives the very words of its lock. The options are the lock's."""
    __tracebackhide__ = True
    count = sum(locks.gate(Path(path), *each) for each in examiners(_read(kernel, options)[0]))
    return Report(closing=[f"{name_of(kernel)}: the same words on {several(count, 'case')}"])


def _read(kernel: Any, options: dict[str, Any]) -> tuple[Request, str, int]:
    known = list(inspect.signature(check_function).parameters)[1:]
    if stray := [name for name in options if name not in known]:
        raise BadRequest(unknown("option", stray[0], known))
    budget, seed = options.pop("budget", "standard"), options.pop("seed", 0)
    return Request(kernel, **options), budget, seed


def _checked(
    request: Request, budget: str, seed: int, cases: list[locks.LockedCase] | None
) -> Report:
    __tracebackhide__ = True
    if budget not in EFFORTS:
        raise BadRequest(unknown("budget", budget, EFFORTS))
    if not isinstance(seed, int):
        raise BadRequest(f"seed must be a whole number, not {brief(seed)}")
    heading, tallies = "", list[Tally]()
    for dtype, examiner in examiners(request):
        title = f"{name_of(request.kernel)} in {examiner.runner.library}"
        heading = title if examiner.formula.differentiable else f"{title}, values only"
        tally = Tally(dtype)
        check = Check(
            examiner,
            EFFORTS[budget],
            f"{title}, {dtype}",
            seed,
            tally,
            None if cases is None else [],
        )
        check.run()
        if tally.shortfall:
            raise AssertionError(
                f"inconclusive  {check.title}: {tally.shortfall}. A format with more range, or"
                " within= for the formula's domain, may settle it."
            )
        for said in tally.warned:
            warnings.warn(f"{check.title}: {said}", KernelWarning, stacklevel=3)
        if cases is not None:
            cases += locks.locked(dtype, examiner, check.on_a_pass or [])
        tallies.append(tally)
    document = {"function": heading, "formats": {x.dtype.name: x.to_json() for x in tallies}}
    return Report(
        closing=[heading, *(line for x in tallies for line in x.lines())], document=document
    )
