"""Activations that are composed of the scalar functions."""

from gradlaw.spec.declaration import declare
from gradlaw.spec.ops.functions import sigmoid
from gradlaw.spec.ops.means import Widened
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.values import Value


class Silu(Elementwise, Widened):
    """x * sigmoid(x)."""

    def formula(self, x: Value) -> Value:
        return x * sigmoid(x)


silu = declare(Silu)
