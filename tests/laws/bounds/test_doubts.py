"""Whatever operands within their errors give lies within the estimate."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.tensor import Tensor, data_of
from gradlaw.laws.bounds.doubts import WithDoubts
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.roundoff import Worst


def best(x, axis):
    return gl.narrow(gl.argsort(x, axis=axis), axis=axis, start=1, length=2)


def sorted_gradient(x, y, axis):
    return gl.vjp(lambda x: gl.sort(x, axis=axis), x)[1](y)[0]


CHOICES = {
    "argsort": lambda x, y, axis: gl.argsort(x, axis=axis),
    "argmin": lambda x, y, axis: gl.argmin_along(x, axis=axis),
    "sort": lambda x, y, axis: gl.sort(x, axis=axis),
    "the gradient of sort": sorted_gradient,
    "arithmetic": lambda x, y, axis: gl.where((i := best(x, axis)) < 2, 3 - i * i, i + 1),
    "masks": lambda x, y, axis: gl.cast((best(x, axis) > 1) & ~(best(y, axis) == 2), dtype=x.dtype),
    "take": lambda x, y, axis: gl.take(y, best(x, axis) - 3, axis=1 - axis),
    "take_along": lambda x, y, axis: gl.take_along(y, best(x, axis), axis=axis),
    "add_at": lambda x, y, axis: gl.add_at(y, gl.argmax_along(x, axis=axis), y, axis=axis),
    "put_at": lambda x, y, axis: gl.put_at(-y, gl.argmax_along(x, axis=axis), y, axis=axis),
}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", CHOICES)
@np.errstate(all="ignore")
def test_every_way_that_a_near_tie_may_go_is_held(name, axis):
    dice, kernels, sure = np.random.default_rng(0), WithDoubts(Worst(), ("first", "first")), 0
    for _ in range(40):
        x, y = dice.normal(size=(2, 5, 5)).round(1)
        error = dice.choice([0, 0.02, 0.3], x.shape, p=[0.5, 0.45, 0.05])
        given = Estimate(gl.float64, x, error), Estimate(gl.float64, y)
        found = data_of(CHOICES[name](*(Tensor(kernels, a, a.dtype, x.shape) for a in given), axis))
        sure += np.mean(found.errors < 0.03) / 40
        for _ in range(5):
            moved = gl.tensor(x + error * dice.uniform(-1, 1, x.shape))
            actual = CHOICES[name](moved, gl.tensor(y), axis).numpy()
            assert (np.abs(actual - found.value) <= found.error + 1e-12).all()
    assert 0.25 < sure < 1
