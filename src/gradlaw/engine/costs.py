"""A dry run on shapes alone, so that a program past a limit is refused before it starts."""

from collections.abc import Sequence
from math import prod

from gradlaw.engine.interpreter import evaluate
from gradlaw.spec import limits
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Signature
from gradlaw.spec.words import Words

# A correctly rounded function takes the reference about as long as this many additions.
_FUNCTION_COST = 16
_FUNCTIONS = frozenset(["exp", "log", "tanh", "sigmoid", "pow"])
# Tensors this small, in a program this short, cannot reach a default limit.
_HARMLESS = 2**9


class _DryRun(Kernels[Signature]):
    name = "dry run"

    def __init__(self, *, on_reference: bool) -> None:
        self.on_reference = on_reference
        self.work = 0

    def load(self, words: Words) -> Signature:
        return Signature(words.dtype, words.shape)

    def store(self, data: Signature) -> Words:
        raise AssertionError("a dry run has no words")

    def run(self, op: Primitive, operands: Sequence[Signature]) -> Signature:
        result = op.check(operands)[1]
        work = max(prod(x.shape) for x in (*operands, result))
        if op.name == "matmul":
            work += 2 * prod(result.shape) * operands[0].shape[-1]
        self.spend(work * _FUNCTION_COST if op.name in _FUNCTIONS else work)
        return result

    def spend(self, work: int) -> None:
        self.work += work
        limit = limits.current().reference_work
        if self.on_reference and self.work > limit:
            raise TooLarge(
                f"the case asks `reference` for more than {limit:,} scalar operations;"
                " `fast` gives the same words (--backend fast), or raise --max-reference-work"
            )


def require_affordable(program: Program, *, on_reference: bool) -> None:
    """Raises the error that running the program would, that of an intermediate included."""
    sizes = [prod(signature.shape) for signature in program.signatures.values()]
    small = len(sizes) <= 16 and max(sizes, default=0) <= _HARMLESS
    if small and limits.current() == limits.Limits():
        return
    _DryRun(on_reference=on_reference).spend(sum(sizes))
    evaluate(program, _DryRun(on_reference=on_reference))
