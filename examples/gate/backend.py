"""The kernels as a gradlaw backend, which the command line knows as py:backend:backend."""

import kernels

import gradlaw as gl

backend = gl.Adapter(
    "kernels",
    dtypes=["float32"],
    ops={
        "neg": kernels.negate,
        "exp": kernels.exp,
        "sum_along": kernels.sum_along,
        "softmax": kernels.softmax,
    },
)
