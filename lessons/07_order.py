# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 7. Why order matters
#
# Each addition rounds, so `(a + b) + c` need not be `a + (b + c)`. These four numbers add up to 2.

# %%
from itertools import permutations

import numpy as np

import gradlaw as gl

terms = [1e8, 1, -1e8, 1]
totals = {gl.sum(gl.tensor(order, gl.float32)).tolist() for order in permutations(terms)}
assert totals == {0, 1, 2}
gl.explain(gl.sum, terms, dtype=gl.float32, order=0)

# %% [markdown]
# Near 1e8 the words of float32 are 8 apart, so the first 1 is *absorbed*. It is gone before the
# large terms cancel.
#
# A sum of many small terms can absorb them all. Count to 300 in bfloat16, and the total stalls:

# %%
count = gl.tensor(0, gl.bfloat16)
for _ in range(300):
    count = count + 1
assert count.tolist() == 256
assert gl.sum(gl.tensor([1] * 300, gl.bfloat16)).tolist() == 300

# %% [markdown]
# `gl.sum` does not stall, because the spec fixes how to sum: start from +0.0, add the terms from
# left to right in float32 or wider, and round to the tensor's format once, at the end.
#
# Real libraries add in other orders, for speed, and `gradlaw check` allows that. `exact=True`
# does not.
#
# ## Exercise
#
# Make `total` give the spec's very words, in float32 and in float16.


# %% tags=["exercise"]
def total(terms, dtype):
    """The sum of a list of numpy scalars of this dtype, as a scalar of that dtype."""
    running = np.zeros((), dtype)
    for term in terms:
        running = running + term
    return running


# %%
mine = gl.Adapter(
    "mine", dtypes=["float32", "float16"], ops={"sum": lambda x: total(list(x.flat), x.dtype)}
)

if __name__ == "__main__":
    report = gl.check(mine, ops="sum", laws="op.value", exact=True)
    print(report)
