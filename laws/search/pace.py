"""Keeps a slow backend from being sent a case so large that it would seem to hang."""

import time
from itertools import chain
from math import inf, prod

from gradlaw.backends.base import Backend, reply_of
from gradlaw.laws.generators.calls import Call
from gradlaw.spec.program import Program
from gradlaw.spec.traits import Contracts

TOO_SLOW = (
    "the largest cases were not sent, because the backend would not finish them;"
    " raise --timeout, or have it decline them"
)

# Below either of these, a case's time is mostly overhead, and predicts nothing.
_TELLING_SECONDS = 0.5
_TELLING_WORK = 2000
_SHARE_OF_TIMEOUT = 1 / 3


def _work(call: Call) -> int:
    shapes = [x if isinstance(x, tuple) else () for x in call.operands]
    if isinstance(call.op, Contracts):  # one product for each choice of all the axes
        pairs = zip(call.op.present, shapes, strict=True)
        extents = (zip(x.axes[::-1], shape[::-1], strict=False) for x, shape in pairs)
        return max(prod(dict(chain(*extents)).values()), prod(shapes[0]))
    return max(map(prod, (*shapes, call.result or ())))


class Pace:
    """A backend's speed on one law's latest case."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # A compiler's time does not grow with the size of a case.
        self.timeout = None if backend.greeting.compiles else backend.timeout
        self.seconds_for_each = 0.0
        self.to_time_again: list[tuple[Call, Program]] = []

    def allows(self, call: Call | None) -> bool:
        if call is None or self.timeout is None:
            return True
        while self.seconds_for_each * _work(call) >= self.timeout * _SHARE_OF_TIMEOUT:
            if not self.to_time_again:
                return False
            # A busy machine may have held up that one case.
            (slow, program), started = self.to_time_again.pop(), time.monotonic()
            reply_of(self.backend, program)
            self._no_slower_than(slow, time.monotonic() - started)
        return True

    def note(self, call: Call, program: Program, seconds: float) -> None:
        if seconds > _TELLING_SECONDS and _work(call) > _TELLING_WORK:
            self.seconds_for_each, self.to_time_again = inf, [(call, program)] * 2
        self._no_slower_than(call, seconds)

    def _no_slower_than(self, call: Call, seconds: float) -> None:
        each = seconds / max(_work(call), 1)
        is_cleared = seconds < _TELLING_SECONDS / 2 and each < self.seconds_for_each / 2
        self.seconds_for_each = 0 if is_cleared else min(self.seconds_for_each, each)
