"""The library beneath an audit, with its conventions, which are probed as they are needed."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.loader import adapter
from gradlaw.laws.search.probe import probe, with_their_functions
from gradlaw.spec.families import FORWARD_OPS, TRANSCENDENTAL
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.spec.profile import Profile
from gradlaw.workers.tasks import Workers

T = TypeVar("T")
Aside = Callable[[Callable[[], Any]], Any]
"""Runs work of gradlaw's own on the library, apart from the state of the run that is audited."""

# No probe gives less, so what passes under this would pass under any.
_STRICTEST = Profile(
    ulps={(op, f): 1 for op in TRANSCENDENTAL for f in FORMATS.values()}, probed=True
)


class Library:
    def __init__(self, name: str, profile: Profile | None, aside: Aside) -> None:
        self.name, self._aside = name, aside
        self.profile = replace(profile or _STRICTEST, fused=True)
        if profile and profile.probed:
            self.profile = replace(self.profile, ulps={**_STRICTEST.ulps, **profile.ulps})
        self._stated = profile
        self.known_units: list[str] = []
        self._probed: set[tuple[str, Format | None]] = set()

    @cached_property
    def backend(self) -> Adapter:
        return self.asked(lambda: adapter(self.name))

    def asked(self, work: Callable[[], T]) -> T:
        found: T = self._aside(work)
        return found

    def learns(self, ops: Collection[str], formats: Collection[Format]) -> bool:
        """Probes what has not been probed. It says whether that changed the profile."""
        ops = with_their_functions(ops)
        scopes = {(op, dtype) for op in ops if op in FORWARD_OPS for dtype in (*formats, None)}
        if not (self.profile.probed and (new := scopes - self._probed)):
            return False
        self._probed |= new
        ops, workers, before = {op for op, _ in new}, Workers(self.backend), self.profile
        listed = [dtype for dtype in FORMATS.values() if any(dtype is f for _, f in new)]
        probing = partial(probe, refusals=False, stated=self._stated, obeys_switches=False)
        found = self.asked(lambda: probing(workers, ops, listed, lambda *_: None))
        self.known_units = found.known_units or self.known_units
        ulps = {**before.ulps, **found.profile.ulps}
        self.profile = replace(before.changed(found.profile.departures), ulps=ulps)
        return self.profile != before
