"""How far the judged cases went, for a report's statement of coverage."""

from dataclasses import dataclass, field

from gradlaw.spec.program import Program


@dataclass
class Reach:
    rank: int = 0
    extent: int = 0
    elements: int = 0
    order: int = 0
    """Of the highest derivative, in a case that has a gradient."""
    layouts: set[str] = field(default_factory=set)
    schemes: set[str] = field(default_factory=set)
    """Those in which blocks were quantised."""

    def add(self, program: Program, layouts: set[str]) -> None:
        if not program.refusal():
            order = max(program.orders.values()) if "grad" in program.ops else 0
            self.schemes |= {x.params["scheme"] for x in program.steps if "scheme" in x.params}
            for x in program.inputs.values():
                self.include(Reach(len(x.shape), max(x.shape, default=1), x.size, order, layouts))

    def include(self, other: "Reach") -> None:
        self.rank, self.extent = max(self.rank, other.rank), max(self.extent, other.extent)
        self.elements, self.order = max(self.elements, other.elements), max(self.order, other.order)
        self.layouts |= other.layouts
        self.schemes |= other.schemes
