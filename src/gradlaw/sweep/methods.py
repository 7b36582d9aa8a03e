"""How a sweep is done: the size of a batch, and who gives the correct words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import flat_words
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.formats import float32
from gradlaw.spec.profile import EXACT, Profile
from gradlaw.sweep.inputs import OUTPUT, Inputs
from gradlaw.sweep.screen import ESTIMATES, screened

_BATCHES_IN_A_PIECE = 16


def by_fast(inputs: Inputs, operands: Sequence[Array]) -> Array:
    return flat_words(answer(inputs.program(operands), FAST).values[OUTPUT])


def by_reference(inputs: Inputs, operands: Sequence[Array]) -> Array:
    return flat_words(answer(inputs.program(operands), REFERENCE).values[OUTPUT])


@dataclass(frozen=True)
class Method:
    """Nothing in it depends on the number of workers."""

    batch: int
    """The length of every tensor that the backend gets."""
    oracle: Callable[[Inputs, Sequence[Array]], Array]
    screens: bool = False
    """Whether the oracle is asked only about what `screened` leaves open."""
    slow_because: str = ""
    profile: Profile = EXACT

    @property
    def piece(self) -> int:
        """The inputs of one task."""
        return self.batch * _BATCHES_IN_A_PIECE

    def expected(self, inputs: Inputs, operands: Sequence[Array]) -> tuple[Array, int]:
        """The correct words, and how many of them were close calls."""
        if not self.screens:
            return self.oracle(inputs, operands), 0
        words, close = screened(inputs.op, operands[0])
        if close.size:
            words[close] = self.oracle(inputs, [operands[0][close]])
        return words, close.size


def method_for(inputs: Inputs, backend: str) -> Method:
    """`fast` speaks for the spec, except about itself."""
    screens = backend == "fast" and inputs.dtype is float32 and inputs.op in ESTIMATES
    bits, slow_because = 18, ""
    if backend in ("fast", "reference") and not screens:
        bits, slow_because = 12, "`reference` computes one element at a time"
    elif backend.startswith("cmd:"):
        bits, slow_because = 14, "the process protocol spells each word in JSON"
    oracle = by_reference if backend == "fast" else by_fast
    return Method(2 ** min(bits, inputs.bits), oracle, screens, slow_because)
