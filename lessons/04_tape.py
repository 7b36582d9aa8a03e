# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 4. The tape, and second derivatives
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
# Here is a whole engine. The tape is a list. An op's operands were made before it, so when the
# backward pass reaches a value, all that used it have had their turn, and its cotangent is whole.

# %%
tape = []


class Value:
    """An array, and its operands, each with the rule that takes a cotangent back to it."""

    def __init__(self, array, *sources):
        self.array, self.sources, self.place = array, sources, len(tape)
        tape.append(self)

    def __add__(self, other):
        return Value(self.array + other.array, (self, lambda g: g), (other, lambda g: g))

    def __mul__(self, other):
        sources = (self, lambda g: g * other), (other, lambda g: g * self)
        return Value(self.array * other.array, *sources)

    def full_of(self, number):
        """A constant of the same shape."""
        return Value(np.full_like(self.array, number))


def grad(y, cotangent, x):
    totals = {y: cotangent}
    for value in reversed(tape[x.place + 1 : y.place + 1]):
        for source, rule in value.sources if value in totals else ():
            share = rule(totals[value])
            totals[source] = totals[source] + share if source in totals else share
    return totals.get(x) or x.full_of(0)


# %% [markdown]
# Double a value 100 times, and 2^100 paths lead from x to y. The tape takes each op once.

# %%
y = x = Value(1.0)
for _ in range(100):
    y = y + y
assert grad(y, Value(1.0), x).array == 2.0**100
assert len(tape) < 300

# %% [markdown]
# The rules are made of ordinary ops, so the backward pass goes on the tape as well, and can be
# differentiated in its turn. Nothing more is needed for a second derivative.

# %%
x = Value(3.0)
slope = grad(x * x * x, Value(1.0), x)
assert (slope.array, grad(slope, Value(1.0), x).array) == (27, 18)
gl.explain(lambda x: x * x * x, 3, order=2)

# %% [markdown]
# The second derivatives of a loss form its *Hessian*. Forward mode over the gradient gives the
# Hessian times a vector, at a small multiple of the loss's own cost.


# %%
def loss(w):
    return w[0] * w[0] * w[1]


w, v = gl.tensor([3, 5]), gl.tensor([1, 10])
assert gl.hessian(loss)(w).tolist() == [[10, 6], [6, 0]]
assert gl.jvp(gl.grad(loss), (w,), (v,))[1].tolist() == [70, 6]

# %% [markdown]
# ## Exercise
#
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
