"""What every rule for a gradient knows of its step."""

from copy import copy

from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.bounds.roundoff import ROUNDINGS_PER_FREE_OP
from gradlaw.laws.judge.forward_models import ForwardModel


class BackwardModel:
    def __init__(self, forward: ForwardModel, kernels: Enclosing) -> None:
        self.forward, self.op, self.kernels = forward, forward.op, kernels
        self.convention = forward.convention

    @property
    def order(self) -> int:
        return 1 if self.kernels.is_last_order else 2

    def result_read_back(self, model: ForwardModel, *operands: Enclosure) -> Enclosure:
        """It may be the stored one, or computed again: then it has not underflowed."""
        unrounded = copy(model)
        unrounded.rounds = False
        return intervals.inflated(unrounded.enclose(operands), ROUNDINGS_PER_FREE_OP)
