"""The stated limits (clause `error.limits`). Each is checked before anything is allocated."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from gradlaw.spec.errors import TooLarge, several
from gradlaw.spec.shapes import Shape

# numpy holds 64 axes, and kernels add one or two of their own.
HIGHEST_RANK = 60


@dataclass(frozen=True)
class Limits:
    """The defaults lie above real use. The command line has a flag for each."""

    rank: int = 32
    elements: int = 2**28
    steps: int = 1_000_000
    line_bytes: int = 2**26
    nesting: int = 64
    reference_work: int = 2**25


_DEFAULTS = Limits()
_current = ContextVar("limits", default=_DEFAULTS)
current = _current.get


@contextmanager
def limited(limits: Limits) -> Iterator[None]:
    """Applies other limits inside a `with` block."""
    token = _current.set(limits)
    try:
        yield
    finally:
        _current.reset(token)


def check_shape(shape: Shape) -> None:
    limits = current()
    if len(shape) > limits.rank or len(shape) > HIGHEST_RANK:
        raise TooLarge(too_many_axes(len(shape)))
    # An extent of 0 counts as 1: loops and strides still run over the other axes.
    elements = 1
    for extent in shape:
        elements *= extent or 1
    if elements > limits.elements:
        raise TooLarge(
            f"shape {list(shape)} is past the limit of {several(limits.elements, 'element')}"
            " (--max-elements)"
        )


def admits(shape: Shape) -> bool:
    try:
        check_shape(shape)
    except TooLarge:
        return False
    return True


def check_steps(count: int) -> None:
    if count > current().steps:
        raise TooLarge(too_many_steps(count))


def too_many_axes(rank: int) -> str:
    if current().rank >= HIGHEST_RANK:
        return f"rank {rank} is past the limit of {HIGHEST_RANK}, which --max-rank cannot raise"
    return f"rank {rank} is past the limit of {current().rank} (--max-rank)"


def too_many_steps(count: int) -> str:
    return f"{count:,} steps are past the limit of {current().steps:,} (--max-steps)"
