# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 9. Pooling from windows, and ties
#
# `unfold` turns an axis into windows. The places in a window are its *lanes*. Pooling needs nothing
# more than that and a maximum:

# %%
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gradlaw as gl

windows = gl.unfold(gl.tensor([1, 4, 4, 2, 3]), axis=0, size=3, stride=2)
assert windows.tolist() == [[1, 4, 4], [4, 2, 3]]
assert gl.max_along(windows, axis=1).tolist() == [4, 4]

# %% [markdown]
# `max_pool` unfolds the height and the width, and takes the lanes in reading order. It keeps the
# one that it has unless the next *beats* it, and an equal value does not. So a tie goes to the
# first lane, and so does the gradient. Pick `y[0,0,0,0]` to see who gets it.

# %%
image = gl.tensor([[[[5, 5, 1, 0], [2, 5, 7, 7]]]], gl.float32)
_, pullback = gl.vjp(lambda x: gl.max_pool(x, size=2, stride=2), image)
assert pullback([[[[1, 1]]]])[0].tolist() == [[[[1, 0, 0, 0], [0, 0, 1, 0]]]]
gl.explain(lambda x: gl.max_pool(x, size=2, stride=2), image)

# %% [markdown]
# At a tie the maximum has a kink, and no derivative. Libraries choose the first, the last, or equal
# shares, and each of those is a *convention*. But the shares must add up to the cotangent: raise
# all the lanes by 1, and the maximum rises by just 1.
#
# The losers get +0.0 itself. They do not get the cotangent times zero, which is -0.0 for a negative
# cotangent, and NaN for an infinite one.
#
# ## Exercise
#
# Share out one window's cotangent as the spec does. The first NaN beats everything else.


# %% tags=["exercise"]
def share_out(lanes, cotangent):
    """The gradient of each lane of one window, as an array like `lanes`."""
    return (lanes == lanes.max()) * cotangent


# %%
def max_pool(x, size, stride, padding, dilation):
    if padding:
        raise NotImplementedError("no padding here")
    x, _ = x
    span = dilation * (size - 1) + 1
    places = sliding_window_view(np.arange(x.size).reshape(x.shape), (span, span), axis=(2, 3))
    places = places[:, :, ::stride, ::stride, ::dilation, ::dilation]
    shape, places = places.shape[:4], places.reshape(-1, size * size)
    windows = x.reshape(-1)[places]

    def pullback(cotangent):
        gradient = np.zeros(x.size, x.dtype)
        for where, lanes, share in zip(places, windows, cotangent.flat, strict=True):
            gradient[where] += share_out(lanes, share)
        return gradient.reshape(x.shape)

    return windows[np.arange(len(windows)), windows.argmax(1)].reshape(shape), pullback


# A tensor here is a pair: an array, and the function that takes its cotangent back.
mine = gl.Adapter(
    "mine",
    dtypes=["float32"],
    ops={"max_pool": max_pool, "grad": lambda y, cotangent, x: (y[1](cotangent[0]), None)},
    from_numpy=lambda array: (array, None),
    to_numpy=lambda pair: pair[0],
)

if __name__ == "__main__":
    report = gl.check(mine, ops="max_pool", laws=["max_pool.ties", "op.gradient"], profile="spec")
    print(report)
