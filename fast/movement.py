"""The kernels that only move elements, for arrays of any type. Most of them give views."""

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec.shapes import Shape, insert_axis, replace_axis, window_count


class Movement:
    def detach(self, x: Array) -> Array:
        return x

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def permute(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.transpose(axes)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        if not x.flags.c_contiguous or not x.size:
            return np.broadcast_to(x, shape)
        # The same view, in a quarter of the time.
        kept = [step * (extent > 1) for step, extent in zip(x.strides, x.shape, strict=True)]
        return np.ndarray(shape, x.dtype, x, 0, [0] * (len(shape) - x.ndim) + kept)

    def broadcast_along(self, x: Array, axis: int, extent: int) -> Array:
        column = x.reshape(insert_axis(x.shape, axis, 1))
        return Movement.broadcast_to(self, column, insert_axis(x.shape, axis, extent))

    def narrow(self, x: Array, axis: int, start: int, length: int) -> Array:
        return x[(slice(None),) * axis + (slice(start, start + length),)]

    def flip(self, x: Array, axis: int) -> Array:
        return x[(slice(None),) * axis + (slice(None, None, -1),)]

    def pad(self, x: Array, axis: int, start: int, extent: int) -> Array:
        result = np.zeros(replace_axis(x.shape, axis, extent), x.dtype)
        Movement.narrow(self, result, axis, start, x.shape[axis])[...] = x
        return result

    def concat(self, *parts: Array, axis: int) -> Array:
        return np.concatenate(parts, axis)

    def gather(self, x: Array, axis: int, indices: tuple[int, ...] | Array) -> Array:
        positions = np.asarray(indices, np.intp)
        if not (x.size and positions.size):  # numpy takes nothing from an empty array
            return np.empty(replace_axis(x.shape, axis, *positions.shape), x.dtype)
        taken = x.take(positions.ravel(), axis)  # a scalar could lose a NaN's word
        return taken.reshape(replace_axis(x.shape, axis, *positions.shape))

    def unfold(self, x: Array, axis: int, size: int, stride: int, dilation: int) -> Array:
        windows = window_count(x.shape[axis], size, stride, dilation)
        # A stride that is never taken may be too large for numpy to hold.
        steps = (stride * (windows > 1), dilation * (size > 1))
        strides = replace_axis(x.strides, axis, *(x.strides[axis] * step for step in steps))
        shape = replace_axis(x.shape, axis, windows, size)
        plain = x.view(f"u{x.itemsize}")  # as_strided does not know the types of ml_dtypes
        return np.lib.stride_tricks.as_strided(plain, shape, strides, writeable=False).view(x.dtype)


MOVES = Movement()
