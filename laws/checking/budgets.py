"""How hard each budget tries."""

from dataclasses import dataclass, replace
from typing import Any

from gradlaw.backends.base import Backend


@dataclass(frozen=True)
class Budget:
    name: str
    examples: int
    """Drawn by Hypothesis, for each law, op and format."""
    pinned: int
    """Examples that do not depend on the seed: one for each of this many palettes."""
    top: int
    """The longest axis has 2^top + 1 elements."""
    every_length: bool
    """Whether float32 gets the whole ladder of lengths, and not only its top."""
    shapes: int | None = None
    """For a backend that compiles: how many calls of each op it gets, beside the standard one."""
    shrinks: int = 300
    """Cases for shrinking one failure."""

    def fitted(self, backend: Backend) -> "Budget":
        if backend.is_ours:  # `reference` takes part in every case, at microseconds an element
            return replace(self, **_OURS[self.name])
        if backend.greeting.compiles:
            return replace(self, **_COMPILING[self.name])
        return self


BUDGETS = {
    "quick": Budget("quick", examples=5, pinned=6, top=12, every_length=False),
    "standard": Budget("standard", examples=25, pinned=19, top=16, every_length=True),
    "deep": Budget("deep", examples=400, pinned=19, top=20, every_length=True),
}
_OURS: dict[str, dict[str, Any]] = {
    "quick": {"examples": 3, "pinned": 2, "top": 4},
    "standard": {"examples": 20, "top": 7, "every_length": False},
    "deep": {"top": 12},
}
_COMPILING: dict[str, dict[str, Any]] = {
    "quick": {"examples": 3, "shapes": 0, "shrinks": 60},
    "standard": {"examples": 12, "shapes": 2, "every_length": False, "shrinks": 100},
    "deep": {"shapes": 30},
}
