# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 1. What a gradient is
#
# Nudge the input of a function by a small h, and its result moves by about h times some number.
# That number is the *derivative*. A *finite difference* measures it just so.

# %%
import numpy as np

import gradlaw as gl


def f(x):
    return gl.sin(x * x)


x, h = gl.tensor(1.5), 1e-6
measured = (f(x + h) - f(x)) / h
assert abs(measured - gl.grad(f)(x)) < 1e-5
print(f"measured {measured:.8f}, and by gl.grad {gl.grad(f)(x):.8f}")

# %% [markdown]
# A smaller h should do better, and at first it does. Then the two results agree in nearly all the
# digits that they have, and their difference is mostly rounding. In float32 no h is good:

# %%
x = gl.tensor(1.5, gl.float32)
for h in (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8):
    print(f"h = {h:.0e}: off by {abs((f(x + h) - f(x)) / h - gl.grad(f)(x)):.1e}")
assert (f(x + 1e-8) - f(x)).item() == 0

# %% [markdown]
# `gl.grad` nudges nothing. It knows the derivative of each op, and joins them by the *chain rule*:
# if t moves 3 times as fast as x, and y moves 2 times as fast as t, then y moves 6 times as fast as
# x. Where x reaches y by several ways, as it does through both sides of `x * x`, their effects add.
# That is *automatic differentiation*. Step through it here:

# %%
x = gl.tensor(1.5)
assert gl.grad(f)(x) == gl.cos(x * x) * (x + x)
gl.explain(f, x)

# %% [markdown]
# A function of many numbers has a derivative by each. Together they are its *gradient*, which has
# the input's shape, and points the way in which the result grows fastest. To make a loss small,
# step the other way. This finds the line through three points:

# %%
xs, ys = gl.tensor([0, 1, 2]), gl.tensor([1, 3, 5])


def loss(line):
    return ((line["slope"] * xs + line["height"] - ys) ** 2).mean()


line = {"slope": gl.tensor(0), "height": gl.tensor(0)}
for _ in range(200):
    gradient = gl.grad(loss)(line)
    line = {name: line[name] - 0.2 * gradient[name] for name in line}
assert f"{line['slope']:.4f} x + {line['height']:.4f}" == "2.0000 x + 1.0000"

# %% [markdown]
# ## Exercise
#
# `silu(x)` is `x * sigmoid(x)`, and the derivative of s = sigmoid(x) is s·(1 - s). The slope below
# follows only one of the ways from x to the result. The last cell checks it by gradlaw's *laws*,
# which are statements that hold on every input, and prints the smallest input on which one fails.


# %%
def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# %% tags=["exercise"]
def slope_of_silu(x):
    s = sigmoid(x)
    return x * s * (1 - s)


# %%
def jvp(function, primals, tangents):
    return function(*primals), slope_of_silu(*primals) * tangents[0]


mine = gl.Adapter("mine", dtypes=["float64"], ops={"silu": lambda x: x * sigmoid(x)}, jvp=jvp)

if __name__ == "__main__":
    report = gl.check(mine, ops="silu", laws="op.tangent", profile="spec")
    print(report)
