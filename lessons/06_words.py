# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 6. Words and rounding
#
# A floating-point number is a *word*: a sign bit, an exponent and a fraction. A format has finitely
# many words, so most numbers have to be rounded to one. A tenth is such a number.

# %%
import ml_dtypes
import numpy as np

import gradlaw as gl

for dtype in (gl.float64, gl.float32, gl.bfloat16, gl.float8_e4m3fn):
    tenth = gl.tensor(0.1, dtype)
    print(f"{dtype!s:14} {tenth.words[0]:#18x}  {tenth.tolist():.20f}")

# %% [markdown]
# Every operation takes its exact result and rounds it once, to the nearest word. The gap between
# two neighbouring words is one *ULP*, so the error is at most half a ULP. Pick an element below to
# see its bits.

# %%
gl.explain(lambda a, b: a + b, 0.1, 0.2, order=0)

# %% [markdown]
# That sum fell exactly between two words. Such a tie goes to the word whose last bit is 0, so that
# ties go up as often as down. From 256 on, the words of bfloat16 are 2 apart:

# %%
x = gl.tensor([256, 258, 260], gl.bfloat16)
assert (x + 1).tolist() == [256, 260, 260]
gl.explain(lambda x: x + 1, x, order=0)

# %% [markdown]
# ## Exercise
#
# A bfloat16 word is the top half of a float32 word. The function below just drops the lower half.
# Run the last cell to see the laws object, and then make it round to nearest, with ties to even.


# %% tags=["exercise"]
def to_bfloat16(word):
    """From the 32 bits of a float32 that is not NaN, to the 16 bits of a bfloat16."""
    return word >> 16


# %%
def cast(x, dtype):
    if (x.dtype, dtype) != (np.float32, ml_dtypes.bfloat16):
        raise NotImplementedError("only float32 to bfloat16")
    words = [0x7FC0 if np.isnan(a) else to_bfloat16(int(a.view(np.uint32))) for a in x.flat]
    return np.array(words, np.uint16).reshape(x.shape).view(dtype)


mine = gl.Adapter("mine", dtypes=["float32", "bfloat16"], ops={"cast": cast})

if __name__ == "__main__":
    report = gl.check(mine, ops="cast", laws="op.value", dtypes="float32", exact=True)
    print(report)
