# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 8. Signed zeros and literals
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
# In `2 - x`, the 2 is a *literal*. It is rounded once to the format of `x`, becomes a tensor with
# no axes, and is broadcast. After that it is an operand like any other, on the side where it stood.

# %%
print(gl.record(lambda x: 2 - x, gl.tensor([5, 7], gl.float32)))

# %% [markdown]
# So `x * 0.1` rounds twice: first the literal, and then the product.

# %%
gl.explain(lambda x: x * 0.1, [9, 13], dtype=gl.bfloat16, order=0)

# %% [markdown]
# A literal tempts a library to do algebra. Each of these shortcuts is true of real numbers, and
# false of words:

# %%
x = gl.tensor([5, 2, -0.0, np.inf], gl.float32)
for written, meant, shortcut in [
    ("x / 3", x / 3, x * (1 / 3)),
    ("2 - x", 2 - x, -(x - 2)),
    ("x + 0", x + 0, x),
    ("x * 0", x * 0, gl.tensor([0, 0, 0, 0], gl.float32)),
]:
    assert meant.words != shortcut.words
    print(f"{written} is {meant}\n  not as {shortcut}")

# %% [markdown]
# ## Exercise
#
# These would pass any test with a tolerance. Let the laws find the four slips, and take them out.


# %% tags=["exercise"]
def sum_to_size(x, shape):
    """Sums x down to `shape`, a tuple that broadcasts to x's shape."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, extent in enumerate(padded) if extent == 1)
    return np.zeros(shape, x.dtype) + x.sum(stretched).reshape(shape)


def sub(a, b):
    """a - b. One of the two may be a Python float, and the other is then an array."""
    if isinstance(a, float):
        return -(b - a)
    return a - b


def div(a, b):
    if isinstance(a, float):
        return a * (1 / b)
    if isinstance(b, float):
        return a * (1 / a.dtype.type(b))
    return a / b


# %%
mine = gl.Adapter(
    "mine", dtypes=["float32"], ops={"sum_to_size": sum_to_size, "sub": sub, "div": div}
)

if __name__ == "__main__":
    laws = ["sum_to_size.identity", "sum_to_size.adds", "literal.leaf", "op.value"]
    report = gl.check(mine, ops=["sum_to_size", "sub", "div"], laws=laws, profile="spec")
    print(report)
