"""Keeps a slow backend from being sent a case so large that it would seem to hang."""

from itertools import chain
from math import prod

from gradlaw.backends.base import Backend
from gradlaw.laws.generators.calls import Call
from gradlaw.spec.traits import Contracts

TOO_SLOW = "the largest cases were not sent, because the backend would not finish them (--timeout)"

# Below either of these, a case's time is mostly overhead, and predicts nothing.
_TELLING_SECONDS = 0.5
_TELLING_WORK = 2000
_SHARE_OF_TIMEOUT = 1 / 3


def _work(call: Call) -> int:
    shapes = [x if isinstance(x, tuple) else () for x in call.operands]
    if isinstance(call.op, Contracts):  # one product for each choice of all the axes
        pairs = zip(call.op.operands, shapes, strict=True)
        extents = (zip(x.axes[::-1], shape[::-1], strict=False) for x, shape in pairs)
        return max(prod(dict(chain(*extents)).values()), prod(shapes[0]))
    return max(map(prod, (*shapes, call.op.result_shape(*shapes))))


class Pace:
    """A backend's speed on one law's latest large case."""

    def __init__(self, backend: Backend) -> None:
        # A compiler's time does not grow with the size of a case.
        self.timeout = None if backend.greeting.compiles else backend.timeout
        self.seconds_for_each = 0.0

    def allows(self, call: Call | None) -> bool:
        if call is None or self.timeout is None or not self.seconds_for_each:
            return True
        return self.seconds_for_each * _work(call) < self.timeout * _SHARE_OF_TIMEOUT

    def note(self, call: Call | None, seconds: float) -> None:
        if call and seconds > _TELLING_SECONDS and (work := _work(call)) > _TELLING_WORK:
            self.seconds_for_each = seconds / work
        elif call and self.seconds_for_each:
            self.seconds_for_each = min(self.seconds_for_each, seconds / max(_work(call), 1))
