def scatter(y, indices, extent):
    x = np.zeros((extent, *y.shape[1:]), y.dtype)
    # With a list of indices, += reads once and writes once, so it keeps only one of the repeats.
    for index, row in zip(indices, y, strict=True):
        x[index] += row
    return x
