def sum_to_size(x, shape):
    if x.shape == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, extent in enumerate(padded) if extent == 1)
    return np.zeros(shape, x.dtype) + x.sum(stretched).reshape(shape)


# numpy rounds a Python float to the array's format, just as the spec does.
def sub(a, b):
    return a - b


def div(a, b):
    return a / b
