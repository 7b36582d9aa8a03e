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
    """The longest axis has 2^top + 1 elements."""
    every_length: bool
    """Whether float32 gets the whole ladder of lengths, and not only its top."""
    bulky: tuple[int, ...]
    """The lengths at which several axes are long at once."""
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
        if backend.is_ours:  # `reference` takes part in every case, at microseconds an element
            ours = replace(self, **_OURS[self.name])
            return ours if leads(dtype, backend) else replace(ours, **_OURS_ELSEWHERE[self.name])
        if backend.greeting.compiles:
            fewer = replace(self, **_COMPILING[self.name])
            every_shape = leads(dtype, backend) or self.name == "deep"
            return fewer if every_shape else replace(fewer, shapes=0, bulky=())
        return self


def leads(dtype: Format, backend: Backend) -> bool:
    """Whether this format gets the most shapes: float32, or else the backend's first."""
    listed = backend.greeting.dtypes
    return dtype is (float32 if float32 in listed else listed[0])


BUDGETS = {
    "quick": Budget("quick", examples=5, pinned=6, top=12, every_length=False, bulky=(33,)),
    "standard": Budget(
        "standard", examples=20, pinned=19, top=16, every_length=True, bulky=(17, 33, 64, 129)
    ),
    "deep": Budget(
        "deep", examples=400, pinned=19, top=20, every_length=True, bulky=(17, 33, 64, 129, 257)
    ),
}
_OURS: dict[str, dict[str, Any]] = {
    "quick": {"examples": 3, "pinned": 2, "top": 4, "bulky": (), "shrinks": 30},
    "standard": {"examples": 20, "top": 7, "every_length": False, "bulky": (5,)},
    "deep": {"top": 12, "bulky": (17,)},
}
_OURS_ELSEWHERE: dict[str, dict[str, Any]] = {
    "quick": {"examples": 0.4, "top": 3},
    "standard": {"examples": 8, "top": 5},
    "deep": {},
}
_COMPILING: dict[str, dict[str, Any]] = {
    "quick": {"examples": 3, "shapes": 0, "bulky": (), "shrinks": 60},
    "standard": {
        "examples": 12,
        "shapes": 2,
        "every_length": False,
        "bulky": (33,),
        "shrinks": 100,
    },
    "deep": {"shapes": 30},
}
