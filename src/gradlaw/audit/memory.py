"""Arrays as stretches of memory: copies that keep a layout, and quick looks at every word."""

import hashlib
from collections.abc import Iterable

import numpy as np

from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of
from gradlaw.laws.judge.distances import differs, is_nan

ALIGNMENT = 64
_LANES, _HASHED_AT_ONCE = 1021, 2**22


def address_of(x: Array) -> int:
    return int(x.__array_interface__["data"][0])


def span_of(x: Array) -> Array:
    """All the memory from the first element to the last, with whatever lies between them."""
    reach = sum((extent - 1) * step for extent, step in zip(x.shape, x.strides, strict=True))
    count = reach // x.itemsize + 1 if x.size else 0
    return np.lib.stride_tricks.as_strided(bits_of(x), (count,), (x.itemsize,)).view(x.dtype)


def zeros_at(count: int, dtype: np.dtype[np.generic], offset: int) -> Array:
    """That many bytes past a boundary. A kernel may choose its path by the address."""
    memory = np.zeros(count * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray((count,), dtype, memory, (offset - address_of(memory)) % ALIGNMENT)


def zeros_like(x: Array) -> tuple[Array, Array]:
    """With the same strides and alignment, and its span."""
    span = zeros_at(len(span_of(x)), x.dtype, address_of(x))
    return np.ndarray(x.shape, x.dtype, bits_of(span), 0, x.strides), span


def copy_of(x: Array) -> Array:
    copy, span = zeros_like(x)
    bits_of(span)[:] = bits_of(span_of(x))
    return copy


def _as_stored(x: Array) -> Array:
    """Each element once, in the order of memory."""
    if x.flags.c_contiguous:
        return bits_of(x).reshape(-1)
    once = bits_of(x)[tuple(slice(None) if step else slice(1) for step in x.strides)]
    return once.transpose(np.argsort([-step for step in x.strides])).reshape(-1)


def checksum(x: Array) -> bytes:
    """Several times quicker than a hash. A change must cancel within one lane to pass unseen."""
    raw = np.ascontiguousarray(_as_stored(x)).view(np.uint8)
    whole = len(raw) - len(raw) % (8 * _LANES)
    if whole <= 64 * _LANES:
        return raw.tobytes()
    return bytes(raw[:whole].view(np.uint64).reshape(-1, _LANES).sum(0)) + raw[whole:].tobytes()


def digest(settings: object, arrays: Iterable[Array]) -> str:
    """Of the words in row-major order, so that it is the same in every layout."""
    hashed = hashlib.sha256(repr(settings).encode())
    for x in arrays:
        hashed.update(f"{x.dtype}{x.shape}".encode())
        rows = np.atleast_1d(bits_of(x))
        height = max(_HASHED_AT_ONCE * len(rows) // max(x.size, 1), 1)
        for top in range(0, len(rows), height):
            hashed.update(rows[top : top + height].tobytes())
    return hashed.hexdigest()[:24]


def is_same_memory(a: Array, b: Array) -> bool:
    steps = zip(a.shape, a.strides, b.strides, strict=True)
    return address_of(a) == address_of(b) and all(n == 1 or own == other for n, own, other in steps)


def have_same_words(expected: Array, actual: Array) -> bool:
    """Of one format and shape."""
    words = bits_of(expected), bits_of(actual)
    return is_same_memory(expected, actual) or not differs(*words, FORMAT_OF[actual.dtype]).any()


def worst_special(x: Array) -> int:
    """2 if it holds a NaN, 1 if an infinity, and else 0."""
    dtype = FORMAT_OF.get(x.dtype)
    if not (dtype and dtype.is_float and x.size):
        return 0
    words = _as_stored(x)
    if dtype.is_for_storage:
        return 2 * bool(is_nan(words, dtype).any())
    # As unsigned words the negative numbers come last, and as signed ones the positive do.
    tops = (words.max(), words.view(f"i{x.itemsize}").max())
    top = max(int(each) & dtype.magnitude_mask for each in tops)
    return 2 if dtype.is_nan(top) else int(not dtype.is_finite(top))
