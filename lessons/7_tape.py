# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 7. The tape, read sets and second derivatives
#
# The forward pass writes each op on a *tape*. The backward pass reads the tape from the end, and
# applies each op's *rule* to the cotangent. Where a value was used twice, the two contributions are
# added.
#
# A rule may need values from the forward pass: its *read set*. The tape keeps those, and nothing
# else. Step through the backward pass below. `add` reads nothing, `mul` reads the other operand,
# and `exp` reads its own result.

# %%
import numpy as np

import gradlaw as gl

gl.explain(lambda x: gl.exp(x) * x + 1, 0.5, dtype=gl.float32)

# %% [markdown]
# Every op on the way to the result takes its turn, also one in a branch that `where` did not
# choose. That branch gets a cotangent of zero, and the rule of `sqrt` divides it by `2 * sqrt(-1)`.
# So the value is right and the gradient is NaN. A second `where` keeps the -1 away from `sqrt`.


# %%
def guarded_once(x):
    return gl.where(x <= 0, 0, gl.sqrt(x))


def guarded_twice(x):
    return gl.where(x <= 0, 0, gl.sqrt(gl.where(x <= 0, 1, x)))


assert np.isnan(gl.grad(guarded_once)(-1).tolist())
assert gl.grad(guarded_twice)(-1).tolist() == 0
gl.explain(guarded_once, -1)

# %% [markdown]
# The rules are made of ordinary ops, so the backward pass goes on a tape as well, and can be
# differentiated in its turn. Nothing more is needed for a second derivative.


# %%
def cube(x):
    return x * x * x


assert gl.grad(cube)(3).tolist() == 27
assert gl.grad(gl.grad(cube))(3).tolist() == 18
gl.explain(cube, 3, order=2)

# %% [markdown]
# ## Exercise
#
# Here is about the smallest engine that can do that. A value remembers its operands, each with the
# rule that takes a cotangent back to it.


# %%
class Value:
    def __init__(self, array, *sources):
        self.array, self.sources = array, sources

    def __add__(self, other):
        return Value(self.array + other.array, (self, lambda g: g), (other, lambda g: g))

    def __mul__(self, other):
        sources = (self, lambda g: g * other), (other, lambda g: g * self)
        return Value(self.array * other.array, *sources)

    def full_of(self, number):
        """A constant of the same shape."""
        return Value(np.full_like(self.array, number))


def contributions(y, cotangent, x):
    if y is x:
        return [cotangent]
    return [g for source, rule in y.sources for g in contributions(source, rule(cotangent), x)]


def grad(y, cotangent, x):
    first, *others = contributions(y, cotangent, x) or [x.full_of(0)]
    return sum(others, first)


# %% [markdown]
# The derivative of y = tanh(x) is 1 - y², so the rule reads y. The rule below gives the right
# gradient, and the wrong second derivative. Why? Mend it.


# %% tags=["exercise"]
def tanh_rule(cotangent, y):
    """The contribution to x, as a Value."""
    return cotangent * Value(1 - y.array * y.array)


# %%
def tanh(x):
    y = Value(np.tanh(x.array), (x, lambda cotangent: tanh_rule(cotangent, y)))
    return y


mine = gl.Adapter(
    "mine",
    dtypes=["float64"],
    ops={"tanh": tanh, "grad": grad},
    from_numpy=Value,
    to_numpy=lambda value: value.array,
)

if __name__ == "__main__":
    report = gl.check(
        mine, ops="tanh", laws=["op.gradient", "op.second_derivative"], profile="spec"
    )
    print(report)
