# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 5. Literals
#
# In `2 - x`, the 2 is a *literal*. It is rounded once to the format of `x`, becomes a tensor with
# no axes, and is broadcast. After that it is an operand like any other, on the side where it stood.

# %%
import numpy as np

import gradlaw as gl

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
# This library takes three shortcuts. Let the laws find them one by one, and take them out.


# %% tags=["exercise"]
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
mine = gl.Adapter("mine", dtypes=["float32"], ops={"sub": sub, "div": div})

if __name__ == "__main__":
    report = gl.check(mine, ops=["sub", "div"], laws="literal.leaf", profile="spec", fail_fast=True)
    print(report)
