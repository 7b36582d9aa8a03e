# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 3. Broadcasting and summing are adjoint
#
# To add a row to a matrix, the row is first *broadcast*: copied once for each row of the matrix.
# Open the step below to see the broadcast that nobody wrote. Then pick an element of `b`'s
# gradient, and see what fed it.

# %%
import numpy as np

import gradlaw as gl

gl.explain(lambda x, b: x + b, [[1, 2], [3, 4]], [10, 20], cotangent=[[1, 2], [5, 7]])

# %% [markdown]
# Each copy of `b[0]` moved the result, so the gradient of `b[0]` is the sum of what its copies get.
#
# That is one case of a general fact. A linear op A has one *adjoint* A', for which
# `<A x, y> = <x, A' y>` for all x and y, where `<a, b>` is `sum(a * b)`. The adjoint is the op's
# gradient rule. On small integers nothing is rounded, so the equation holds exactly:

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
