"""A tensor's elements as text, with a matrix in rows."""

import sys
from collections.abc import Sequence
from math import prod

import numpy as np

from gradlaw.spec.shapes import Shape


def in_rows(texts: Sequence[str], shape: Shape, before: str = "") -> str:
    """`before` is what the first line starts with."""
    width = max(map(len, texts), default=0) * (prod(shape[:-1]) > 1)
    cells = np.array([text.rjust(width) for text in texts], object).reshape(shape)
    return before + np.array2string(
        cells,
        sys.maxsize,
        separator=", ",
        prefix=before,
        formatter={"all": str},
        threshold=sys.maxsize,
    )
