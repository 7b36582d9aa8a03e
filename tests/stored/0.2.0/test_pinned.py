import ml_dtypes
import numpy as np


def test_pinned(gradlaw_snapshot):
    numbers = np.array([[1.5, -0.0, 0.1], [np.nan, -3, 240]])
    types = ("f8", "f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn)
    floats = {np.dtype(each).name: numbers.astype(each) for each in types}
    others = {"count": np.int64(7), "mask": numbers > 0, "none": np.zeros((0, 2), "f4")}
    gradlaw_snapshot(floats | others | {"layers": [np.arange(3, dtype="u1"), np.complex64([1j])]})
