"""What a user asks of `check_function`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from gradlaw.spec.errors import BadRequest, brief, unknown
from gradlaw.spec.formats import Format, refuse_storage
from gradlaw.spec.parameters import as_format
from gradlaw.testing.kernels import libraries
from gradlaw.testing.kernels.arguments import is_tensor
from gradlaw.testing.kernels.report import ACCUMULATORS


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
    profile: str | PathLike[str] | None = None

    @property
    def formula(self) -> Any:
        return self.like if self.reference is None else self.reference

    @property
    def has_examples(self) -> bool:
        return self.args is not None or self.kwargs is not None


def require_sense(request: Request) -> None:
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


def formats_of(dtypes: object) -> list[Format]:
    formats = list(map(as_format, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    if not formats:
        raise BadRequest("dtypes is empty, so there is nothing to check")
    if kinds := [dtype for dtype in formats if not dtype.is_float]:
        raise BadRequest(f"dtypes takes formats of floats, and not {kinds[0]}")
    refuse_storage(*formats)
    return formats
