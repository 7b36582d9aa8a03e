# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 4. `sum_to_size` and -0.0
#
# There are two zeros. They compare equal, but they are different words, and a division shows it.

# %%
import numpy as np

import gradlaw as gl

zeros = gl.tensor([0.0, -0.0], gl.float32)
assert (1 / zeros).tolist() == [np.inf, -np.inf]
print(zeros, zeros + 0, zeros * -1)

# %% [markdown]
# So adding zero is not doing nothing: `-0.0 + 0.0` is `0.0`. Every sum starts from +0.0, and so no
# sum gives -0.0, not even a sum of one term.
#
# The gradient of a broadcast operand is `sum_to_size` of the cotangent. Below, `a` has the result's
# shape and `b` is stretched. Pick `da[0]`, and then `db`: why is one -0.0, and the other 0.0?

# %%
_, pullback = gl.vjp(lambda a, b: a + b, [1, 2], 3)
assert str(pullback([-0.0, -0.0])) == "(tensor([-0.0, -0.0], float64), tensor(0.0, float64))"
gl.explain(lambda a, b: a + b, [1, 2], 3, cotangent=[-0.0, -0.0])

# %% [markdown]
# Where the shapes are equal nothing was copied, so nothing is summed, and `sum_to_size` hands back
# the very words. `reduce_to` always sums. That is the only difference between them:

# %%
assert gl.sum_to_size(zeros, shape=[2]).words == (0, 0x80000000)
assert gl.reduce_to(zeros, shape=[2]).words == (0, 0)

# %% [markdown]
# ## Exercise
#
# This `sum_to_size` would pass any test with a tolerance. Make it pass the laws.


# %% tags=["exercise"]
def sum_to_size(x, shape):
    """Sums x down to `shape`, a tuple that broadcasts to x's shape."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, extent in enumerate(padded) if extent == 1)
    return np.zeros(shape, x.dtype) + x.sum(stretched).reshape(shape)


# %%
mine = gl.Adapter("mine", dtypes=["float32"], ops={"sum_to_size": sum_to_size})

if __name__ == "__main__":
    laws = ["sum_to_size.identity", "sum_to_size.adds", "op.value"]
    report = gl.check(mine, ops="sum_to_size", laws=laws, profile="spec")
    print(report)
