"""How hard each budget tries."""

from dataclasses import dataclass, replace
from typing import Any

from gradlaw.backends.base import Backend
from gradlaw.spec.formats import Format, float32


@dataclass(frozen=True)
class Budget:
    name: str
    examples: float
    """Drawn by Hypothesis, for each law, op and format."""
    pinned: int
    """Examples that do not depend on the seed: one for each of this many palettes."""
    top: int
    """The longest axis has about 2^top elements."""
    depth: int
    """How much of the design a format gets: from 0 for a sample, to 3 for all of it."""
    crossings: int
    """Rows of the orthogonal array. 7 hold every level of every factor, and 49 every pair."""
    repeats: int
    """How often a large case is sent."""
    longest: int = 2**24
    """Designed cases are cut down to about this extent."""
    shapes: int | None = None
    """For a backend that compiles: how many calls of each op it gets, beside the standard one."""
    shrinks: int = 300
    """Cases for shrinking one failure."""

    @property
    def is_brief(self) -> bool:
        """Whether most laws get no drawn example, as in a quick check of a lesser format."""
        return self.examples < 1

    @property
    def is_one_shape(self) -> bool:
        """Whether a backend that compiles gets each op's standard call alone."""
        return self.shapes == 0

    def fitted(self, backend: Backend, dtype: Format) -> "Budget":
        is_lead = leads(dtype, backend)
        if backend.is_ours:  # `reference` takes part in every case, at microseconds an element
            ours = replace(self, repeats=2, **_OURS[self.name])
            return ours if is_lead else replace(ours, **_OURS_ELSEWHERE[self.name])
        if backend.greeting.compiles:
            fewer = replace(self, **_COMPILING[self.name])
            every_shape = is_lead or self.name == "deep"
            return fewer if every_shape else replace(fewer, shapes=0, depth=0, crossings=0, top=12)
        if is_lead or self.name == "deep":
            return self
        if self.name == "quick":
            return replace(self, examples=0.4, pinned=2, crossings=1, repeats=1, shrinks=40)
        if dtype.bits == 16:
            return replace(self, depth=2, top=16, crossings=21)
        crossings = 14 if dtype.bits > 8 else 7
        return replace(self, depth=1, top=16, crossings=crossings, repeats=self.repeats // 4)


def leads(dtype: Format, backend: Backend) -> bool:
    """Whether this format gets the most shapes: float32, or else the backend's first."""
    listed = backend.greeting.dtypes + backend.greeting.kinds
    return dtype is (float32 if float32 in listed else listed[0])


BUDGETS = {
    "quick": Budget("quick", examples=5, pinned=6, top=12, depth=0, crossings=7, repeats=4),
    "standard": Budget("standard", 20, pinned=19, top=20, depth=3, crossings=49, repeats=100),
    "deep": Budget("deep", examples=400, pinned=19, top=22, depth=3, crossings=49, repeats=1000),
}
_OURS: dict[str, dict[str, Any]] = {
    "quick": {"examples": 3, "pinned": 2, "top": 4, "longest": 5, "crossings": 1, "shrinks": 30},
    "standard": {"examples": 20, "top": 7, "depth": 0, "longest": 9, "crossings": 7},
    "deep": {"top": 12, "longest": 33},
}
_OURS_ELSEWHERE: dict[str, dict[str, Any]] = {
    "quick": {"examples": 0.4, "top": 3},
    "standard": {"examples": 5, "top": 5, "longest": 5, "crossings": 2},
    "deep": {},
}
_COMPILING: dict[str, dict[str, Any]] = {
    "quick": {"examples": 3, "shapes": 0, "crossings": 0, "shrinks": 60},
    "standard": {
        "examples": 12,
        "shapes": 2,
        "top": 16,
        "depth": 0,
        "crossings": 7,
        "shrinks": 100,
    },
    "deep": {"shapes": 30},
}
