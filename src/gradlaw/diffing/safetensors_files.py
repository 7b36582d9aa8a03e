"""Reads and writes .safetensors files.

The safetensors library maps a whole file into memory and gives numpy no float8, so the header,
which is plain JSON, is read here.
"""

import json
import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gradlaw.diffing.npy_files import at_offset
from gradlaw.diffing.stored import Stored, described
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.files.fields import member, typed, within
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.formats import format_named

_LONGEST_HEADER = 2**24
_FLOATS = {"F64": "f64", "F32": "f32", "BF16": "bf16", "F16": "f16"}
_FLOATS |= {"F8_E5M2": "e5m2", "F8_E4M3": "e4m3fn"}
_TYPES: dict[str, np.dtype[Any]] = {
    **{name: NUMPY_TYPES[format_named(short)] for name, short in _FLOATS.items()},
    **{f"{x}{8 * n}": np.dtype(f"{x.lower()}{n}") for x in "IU" for n in (1, 2, 4, 8)},
    "BOOL": np.dtype(bool),
    "C64": np.dtype(np.complex64),
}
_NAMES = {described(element)[0]: name for name, element in _TYPES.items()}


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise BadCase("its header gives a name twice")
    return fields


def read_safetensors(path: Path) -> tuple[dict[str, Stored], dict[str, Any]]:
    """The tensors, and the file's metadata."""
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > _LONGEST_HEADER:
            raise BadCase(f"its header is past the limit of {_LONGEST_HEADER:,} bytes")
        try:
            header = typed(json.loads(stream.read(length), object_pairs_hook=_unique), dict)
        except (ValueError, RecursionError):
            raise BadCase("its header is damaged or cut off") from None
    metadata = member(header, "__metadata__", dict, {})
    header.pop("__metadata__", None)
    tensors = {}
    for name, fields in header.items():
        with within(name):
            tensors[name] = _tensor(path, typed(fields, dict), 8 + length)
    return tensors, metadata


def _tensor(path: Path, fields: dict[str, Any], data_start: int) -> Stored:
    name = member(fields, "dtype", str)
    shape, offsets = member(fields, "shape", list), member(fields, "data_offsets", list)
    numbers = [*shape, *offsets]
    if len(offsets) != 2 or len(shape) > 64 or any(type(n) is not int or n < 0 for n in numbers):
        raise BadCase(f"the shape {brief(shape)} or the offsets {brief(offsets)} are damaged")
    start, stop = offsets
    if not start <= stop <= path.stat().st_size - data_start:
        raise BadCase("the file is cut off before this tensor's end")
    opener = partial(at_offset, lambda: path.open("rb"), data_start + start)
    if name not in _TYPES:  # a newer type, which may pack several elements in a byte
        return Stored(f"bytes of {name}{shape}", np.dtype(np.uint8), (stop - start,), opener)
    kind, element, dtype = described(_TYPES[name])
    if math.prod(shape) * element.itemsize != stop - start:
        raise BadCase(f"{stop - start:,} bytes do not fill {kind}{shape}")
    return Stored(kind, element.newbyteorder("<"), tuple(shape), opener, dtype)


def safetensors_bytes(
    tensors: Mapping[str, Stored], metadata: Mapping[str, str]
) -> Iterator[bytes]:
    """The pieces of a file. The widest elements come first, so that each is aligned."""
    header: dict[str, Any] = {"__metadata__": dict(metadata)}
    ordered = sorted(tensors.items(), key=lambda item: -item[1].element.itemsize)
    offset = 0
    for name, x in ordered:
        if x.kind not in _NAMES:
            raise BadCase(f"{brief(name)}: elements of the type {x.kind} cannot be stored")
        span = [offset, offset := offset + x.size * x.element.itemsize]
        header[name] = {"dtype": _NAMES[x.kind], "shape": list(x.shape), "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for _, x in ordered:
        with x.open() as stream:
            elements = np.frombuffer(stream.read(), x.element)
        yield elements.astype(x.element.newbyteorder("<"), copy=False).tobytes()
