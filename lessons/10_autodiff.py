# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 10. Write a tiny autodiff, and check it
#
# You now have all the parts:
#
# - A rule takes the cotangent of a result to a contribution for one operand (lesson 4).
# - The rule of a broadcast is `sum_to_size`, and the other way round (lessons 3 and 8).
# - A literal is a constant in the other operand's format (lesson 8).
# - The backward pass visits the values from the newest to the oldest. It keeps the first
#   contribution to a value as it is, and adds later ones to it (lessons 7 and 8).
#
# Here they are at work. `x` is used twice, and `b` is stretched.

# %%
from itertools import count

import numpy as np

import gradlaw as gl

_, pullback = gl.vjp(lambda x, b: x * x + b, [1, 2], 3)
assert [gradient.tolist() for gradient in pullback([1, 1])] == [[2, 4], 2]
gl.explain(lambda x, b: x * x + b, [1, 2], 3, dtype=gl.float32)

# %% [markdown]
# That is all that training needs. A *layer* is a matrix product, a broadcast bias and a curve. No
# line tells XOR's ones from its zeros, but two layers do:

# %%
inputs, targets = gl.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]), gl.tensor([0, 1, 1, 0])
random = np.random.default_rng(0)
weights = [gl.tensor(random.normal(size=shape)) for shape in [(2, 8), (8,), (8,)]]


def network(first, bias, second):
    return gl.tanh(inputs @ first + bias) @ second


for _ in range(300):
    gradients = gl.grad(lambda weights: ((network(*weights) - targets) ** 2).mean())(weights)
    weights = [w - 0.1 * g for w, g in zip(weights, gradients, strict=True)]
assert gl.round(network(*weights)).tolist() == [0, 1, 1, 0]

# %% [markdown]
# The forward half of an engine is given. Each value has a number that says when it was made, which
# serves in place of lesson 4's list, and lets Python free what is no longer used.

# %%
clock = count()


class Value:
    """An array, and its operands, each with the rule that takes a cotangent back to it."""

    def __init__(self, array, *sources):
        self.array, self.sources, self.time = np.asarray(array), sources, next(clock)


def broadcast_to(x, shape):
    stretched = np.broadcast_to(x.array, shape)
    return Value(stretched, (x, lambda g: sum_to_size(g, x.array.shape)))


def sum_to_size(x, shape):
    array = x.array
    if array.shape != shape:
        if np.broadcast_shapes(array.shape, shape) != array.shape:
            raise ValueError(f"{shape} is not a reduction of {array.shape}")
        padded = (1,) * (array.ndim - len(shape)) + shape
        array = array.sum(tuple(axis for axis, n in enumerate(padded) if n == 1)).reshape(shape) + 0
    return Value(array, (x, lambda g: broadcast_to(g, x.array.shape)))


def aligned(a, b):
    """Two operands as values of one shape."""
    dtype = (a if isinstance(a, Value) else b).array.dtype
    a, b = (x if isinstance(x, Value) else Value(dtype.type(x)) for x in (a, b))
    shape = np.broadcast_shapes(a.array.shape, b.array.shape)
    return [x if x.array.shape == shape else broadcast_to(x, shape) for x in (a, b)]


def add(a, b):
    a, b = aligned(a, b)
    return Value(a.array + b.array, (a, lambda g: g), (b, lambda g: g))


def mul(a, b):
    a, b = aligned(a, b)
    return Value(a.array * b.array, (a, lambda g: mul(g, b)), (b, lambda g: mul(g, a)))


# %% [markdown]
# ## Exercise
#
# Write the backward pass. The attempt below gets `a * b` right, and little else. Mend one
# finding at a time. Then add an op of your own, such as `neg` or `exp`, to the table in the last
# cell: the laws will check it too.


# %% tags=["exercise"]
def grad(y, cotangent, x):
    """The gradient of y by x, as a Value. It is +0.0 if y does not depend on x."""
    gradients, waiting = {y: cotangent}, [y]
    while waiting:
        value = waiting.pop()
        for source, rule in value.sources:
            gradients[source] = rule(gradients[value])
            waiting.append(source)
    return gradients.get(x, Value(np.zeros_like(x.array)))


# %%
mine = gl.Adapter(
    "mine",
    dtypes=["float32"],
    ops={op.__name__: op for op in (add, mul, broadcast_to, sum_to_size, grad)},
    from_numpy=Value,
    to_numpy=lambda value: value.array,
)

if __name__ == "__main__":
    # What is named must be judged, so an engine with no `grad` does not pass.
    named = [*mine.greeting.ops, "grad"]
    report = gl.check(mine, ops=named, budget="quick", profile="spec", fail_fast=True)
    print(report)

# %% [markdown]
# The same check runs from a shell, on this file or on any other that has an `Adapter`:
#
#     gradlaw check py:10_autodiff.py:mine --profile spec
