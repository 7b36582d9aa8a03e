"""Holds `gl.mma` to dot products that GPUs gave: python tests/cross_checks/recordings.py FILE.

The file is a table with tabs, of unit, format, a, b, c and d, in float32 words. F. A. Khattak and
M. Mikaitis have published such recordings.
"""

import csv
import sys
from collections import Counter

import numpy as np

import gradlaw as gl


def tensor(words, shape, on):
    array = np.array([int(word, 16) for word in words.split()], np.uint32).view(np.float32)
    return gl.tensor(array.reshape(shape), on=on)


def agrees(row, on):
    a, b = tensor(row["a"], (1, -1), on), tensor(row["b"], (-1, 1), on)
    a, b = (gl.cast(x, dtype=row["format"]) for x in (a, b))
    d = gl.mma(a, b, tensor(row["c"], (1, 1), on), unit=row["unit"])
    return d.words == (int(row["d"], 16),)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    both = [(row, on) for row in rows for on in ("reference", "fast")]
    wrong = Counter((row["unit"], row["format"], on) for row, on in both if not agrees(row, on))
    print(f"{len(rows):,} rows on both implementations, {wrong.total()} wrong", *wrong.items())
    sys.exit(bool(wrong))
