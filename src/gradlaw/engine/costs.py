"""A dry run on shapes alone, so that a program past a limit is refused before it starts."""

from collections.abc import Sequence
from math import prod

from gradlaw.engine.interpreter import evaluate
from gradlaw.spec import limits
from gradlaw.spec.declaration import Composite, Primitive
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.families import TRANSCENDENTAL
from gradlaw.spec.kernels import Fused, Kernels
from gradlaw.spec.ops import DERIVATIVES, Attention, Mma
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import Contracts
from gradlaw.spec.words import Words

# A correctly rounded function takes the reference about as long as this many additions.
_FUNCTION_COST = 16
# A composite or a gradient is many primitives. Each step may be this many, beyond the limit.
_PRIMITIVES_PER_STEP = 256
# A program within all of these cannot reach a default limit.
_HARMLESS_NAMES, _HARMLESS_GRADS, _HARMLESS_SIZE, _HARMLESS_PARAMETER = 16, 4, 2**9, 16


def _places(x: Signature) -> int:
    """A loop may run over the other axes of an empty tensor."""
    return prod(max(extent, 1) for extent in x.shape)


class _DryRun(Kernels[Signature]):
    name = "dry run"

    def __init__(self, steps: int, *, on_reference: bool) -> None:
        self.on_reference = on_reference
        self.work = self.primitives = 0
        self.most_primitives = limits.current().steps + _PRIMITIVES_PER_STEP * steps

    def load(self, words: Words) -> Signature:
        return Signature(words.dtype, words.shape)

    def store(self, data: Signature) -> Words:
        raise AssertionError("a dry run has no words")

    def run(self, op: Primitive, operands: Sequence[Signature]) -> Signature:
        self.primitives += 1
        if self.primitives > self.most_primitives:  # each nested `grad` can multiply them
            raise TooLarge(
                f"the steps expand to more than {self.most_primitives:,} primitives (--max-steps)"
            )
        result = op.check(operands)[1]
        work = max(map(_places, (*operands, result)))
        if isinstance(op, Contracts | Mma):
            work += 2 * prod(result.shape) * operands[0].shape[-1]
        self.spend(work * _FUNCTION_COST if op.name in TRANSCENDENTAL else work)
        return result

    def fuse(self, op: Composite, operands: Sequence[Signature]) -> Fused[Signature] | None:
        if self.on_reference or not isinstance(op, Attention):
            return None
        return Fused(op.check(operands)[1], lambda _, at: operands[at])  # `fast` holds no scores

    def spend(self, work: int) -> None:
        self.work += work
        limit = limits.current().reference_work
        if self.on_reference and self.work > limit:
            raise TooLarge(
                f"the case asks `reference` for more than {limit:,} scalar operations;"
                " `fast` gives the same words (--backend fast), or raise --max-reference-work"
            )


def _is_harmless(program: Program, sizes: Sequence[int]) -> bool:
    if len(sizes) > _HARMLESS_NAMES or max(sizes, default=0) > _HARMLESS_SIZE:
        return False
    if sum(step.op in DERIVATIVES for step in program.steps) > _HARMLESS_GRADS:
        return False
    # A large padding makes a large intermediate between a small operand and a small result.
    parameters = (value for step in program.steps for value in step.params.values())
    return all(value <= _HARMLESS_PARAMETER for value in parameters if isinstance(value, int))


def require_affordable(program: Program, *, on_reference: bool) -> None:
    """Raises the error that running the program would, that of an intermediate included."""
    sizes = list(map(_places, program.signatures.values()))
    if _is_harmless(program, sizes) and limits.current() == limits.Limits():
        return
    _DryRun(len(program.steps), on_reference=on_reference).spend(sum(sizes))
    evaluate(program, _DryRun(len(program.steps), on_reference=on_reference))
