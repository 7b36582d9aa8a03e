"""Reads and writes .safetensors files, through the library of that name.

It gives numpy no float8, and a tensor only whole. So it checks and describes a file, and the
elements are then read in pieces from where it says that they lie.
"""

import re
from collections.abc import Mapping
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.files.stored import Stored, at_offset, described
from gradlaw.spec.errors import BadCase
from gradlaw.spec.formats import format_named

_TYPES: dict[str, np.dtype[Any]] = {
    **{x: NUMPY_TYPES[format_named(x)] for x in ("F64", "F32", "BF16", "F16", "F8_E5M2")},
    **{f"{x}{8 * n}": np.dtype(f"{x.lower()}{n}") for x in "IU" for n in (1, 2, 4, 8)},
    "F8_E4M3": NUMPY_TYPES[format_named("e4m3fn")],
    **{f"F8_{x}": NUMPY_TYPES[format_named(x)] for x in ("E4M3FNUZ", "E5M2FNUZ")},
    "F8_E8M0": NUMPY_TYPES[format_named("e8m0fnu")],
    "BOOL": np.dtype(bool),
    "C64": np.dtype(np.complex64),
}
_RESERVED = "__metadata__"


def read_safetensors(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    """The tensors, and the file's metadata."""
    try:
        with safe_open(path, "numpy") as file:
            parts = {name: file.get_slice(name) for name in file.offset_keys()}
            listed = {name: (x.get_dtype(), tuple(x.get_shape())) for name, x in parts.items()}
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise BadCase(f"it is damaged or cut off: {error}") from None
    # The library has checked that the tensors fill the end of the file, with no gap or overlap.
    sizes = {name: prod(shape) * _bits(kind) // 8 for name, (kind, shape) in listed.items()}
    offset, tensors = path.stat().st_size - sum(sizes.values()), {}
    for name, (kind, shape) in listed.items():
        opener = partial(at_offset, lambda: path.open("rb"), offset)
        offset += sizes[name]
        if kind in _TYPES:
            kind, element, dtype = described(_TYPES[kind])
            tensors[name] = Stored(kind, element.newbyteorder("<"), shape, opener, dtype)
        else:  # a type that may pack several elements in a byte
            label = f"bytes of {kind}{list(shape)}"
            tensors[name] = Stored(label, np.dtype(np.uint8), (sizes[name],), opener)
    return tensors, metadata


def _bits(kind: str) -> int:
    """Each type's name gives its width first, but for BOOL."""
    return int(found[0]) if (found := re.search(r"\d+", kind)) else 8


def safetensors_bytes(tensors: Mapping[str, Stored], metadata: dict[str, str]) -> bytes:
    if _RESERVED in tensors:
        raise BadCase(f"no tensor can be stored under the name {_RESERVED}; rename it")
    storable = {described(element)[0] for element in _TYPES.values()}
    for name, x in tensors.items():
        if x.kind not in storable:
            raise BadCase(f"{name!r}: elements of the type {x.kind} cannot be stored")
    return save({name: x.loaded() for name, x in tensors.items()}, metadata)
