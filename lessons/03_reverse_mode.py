# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 3. Reverse mode is the transpose
#
# A loss has one result and many inputs, so its Jacobian is one long row: the gradient. Forward mode
# gives a column at a time, and would need a pass for each of a network's million weights.
#
# The transpose J' turns rows into columns. Given a *cotangent* g, which has the result's shape,
# the *pullback* of `gl.vjp` gives J'g. For one result g is just 1, and one pass gives the whole
# gradient. The two modes are tied by `<J v, g> = <v, J' g>`, where `<a, b>` is `sum(a * b)`:

# %%
import numpy as np

import gradlaw as gl


def f(x):
    return gl.concat([x * x, x[:1] * x[1:]], axis=0)


x, v, g = gl.tensor([3, 5]), gl.tensor([1, 10]), gl.tensor([2, -1, 4])
_, pushed = gl.jvp(f, (x,), (v,))
(pulled,) = gl.vjp(f, x)[1](g)
assert pulled.tolist() == (gl.jacobian(f)(x).T @ g).tolist()
assert pushed @ g == v @ pulled == 52

# %% [markdown]
# A chain of ops has the Jacobian C·B·A, whose transpose is A'·B'·C'. So the cotangent meets the
# ops from the last to the first, and this is *reverse mode*, or backpropagation. It costs a small
# multiple of the function itself, however many inputs there are. Count the ops that each mode runs:


# %%
def loss(w):
    return gl.tanh(w * w).sum()


def ops_run(function, size):
    return len(gl.record(function, gl.ones(size)).steps)


for size in (1, 10, 100):
    forward = ops_run(gl.jacobian(loss, mode="forward"), size)
    print(f"{size:3} inputs: {forward:3} ops forward, {ops_run(gl.grad(loss), size)} in reverse")
assert ops_run(gl.grad(loss), 100) == ops_run(gl.grad(loss), 10) < forward / 50

# %% [markdown]
# The price is memory: the way back needs values from the way there.
#
# The two modes are equal in exact arithmetic, but they add in opposite orders, and round otherwise:


# %%
def fan(x):
    return x * 1 + x * 1e8 + x * -1e8


one = gl.tensor(1, gl.float32)
assert (gl.jvp(fan, (one,), (1,))[1].item(), gl.grad(fan)(one).item()) == (0, 1)

# %% [markdown]
# What is the transpose of an op? To add a row to a matrix, the row is first *broadcast*: copied
# once for each row of the matrix. Open the step below to see the broadcast that nobody wrote. Then
# pick an element of `b`'s gradient, and see what fed it.

# %%
gl.explain(lambda x, b: x + b, [[1, 2], [3, 4]], [10, 20], cotangent=[[1, 2], [5, 7]])

# %% [markdown]
# Each copy of `b[0]` moved the result, so the gradient of `b[0]` is the sum of what its copies get.
#
# A linear op A is its own Jacobian. So its forward rule is the op itself, and its backward rule is
# its transpose or *adjoint* A', for which `<A x, y> = <x, A' y>`. The adjoint of a copy is a sum.
# On small integers nothing is rounded, so the equation holds exactly:

# %%
x, y = gl.tensor([10, 20]), gl.tensor([[1, 2], [5, 7], [-3, 4]])
left = gl.sum(gl.broadcast_along(x, axis=0, extent=3) * y)
right = gl.sum(x * gl.sum_along(y, axis=0))
assert left.tolist() == right.tolist() == 290

# %% [markdown]
# ## Exercise
#
# `gather` copies too: with the indices `[2, 0, 2]` it gives `[x[2], x[0], x[2]]`. Its adjoint is
# called `scatter`. The one below looks right. The laws test the equation above: find out what they
# have against it, and mend it.


# %% tags=["exercise"]
def scatter(y, indices, extent):
    """The adjoint of x[indices], for an x whose first axis has this extent."""
    x = np.zeros((extent, *y.shape[1:]), y.dtype)
    x[indices] += y
    return x


# %%
def scatter_along(y, axis, indices, extent):
    return np.moveaxis(scatter(np.moveaxis(y, axis, 0), np.array(indices, int), extent), 0, axis)


def gather(x, axis, indices):
    return np.take(x, np.array(indices, int), axis)


mine = gl.Adapter("mine", dtypes=["float32"], ops={"gather": gather, "scatter": scatter_along})

if __name__ == "__main__":
    report = gl.check(mine, laws="gather.adjoint", profile="spec")
    print(report)
