"""Reads .npy and .npz files. Nothing is unpickled, and no array is loaded whole."""

import warnings
import zipfile
from functools import partial
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.files.stored import Opener, Stored, at_offset, described
from gradlaw.spec.errors import BadCase, brief, several
from gradlaw.spec.formats import Format, float8_e5m2
from gradlaw.spec.shapes import Shape

_AS_NUMPY_PACKS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_LONGEST_HEADER, _LARGEST_ELEMENT, _MOST_AXES = 2**16, 2**16, 64
# Version 3 differs from 2 only in the encoding of the names of fields.
_READERS = {1: npy.read_array_header_1_0} | dict.fromkeys((2, 3), npy.read_array_header_2_0)


def _header(opener: Opener) -> tuple[Shape, bool, np.dtype[Any], int]:
    """The shape, whether it is column-major, the type, and where the elements start."""
    with opener() as stream:
        start = stream.read(_LONGEST_HEADER)
    if not start.startswith(npy.MAGIC_PREFIX):
        raise BadCase("this is no .npy array")
    # numpy cannot read the name under which it saves float8_e5m2.
    is_e5m2 = b"{'descr': '<f1'" in start[:32]
    header = BytesIO(start.replace(b"'<f1'", b"'|V1'", 1) if is_e5m2 else start)
    try:
        with warnings.catch_warnings(action="ignore"):  # of a header that is old, or damaged
            shape, column_major, element = _READERS[npy.read_magic(header)[0]](header)
    except (ValueError, TypeError, SyntaxError, LookupError, RecursionError, TokenError) as error:
        raise BadCase(f"its header is damaged or cut off: {brief(str(error), 99)}") from None
    if len(shape) > _MOST_AXES or any(isinstance(x, bool) or x < 0 for x in shape):
        raise BadCase(f"its header is damaged, with the shape {brief(shape)}")
    return shape, column_major, NUMPY_TYPES[float8_e5m2] if is_e5m2 else element, header.tell()


def _element(element: np.dtype[Any], untyped: Format | None) -> np.dtype[Any]:
    if element.hasobject:
        raise BadCase("it holds pickled Python objects, which are never loaded")
    if element.subdtype or not 0 < element.itemsize <= _LARGEST_ELEMENT:
        raise BadCase(f"elements of the type {brief(element)} cannot be compared")
    is_bare = element.kind == "V" and element.fields is None
    if is_bare and untyped and untyped.bits == 8 * element.itemsize:
        return NUMPY_TYPES[untyped]
    return element


def _array(opener: Opener, length: int, untyped: Format | None) -> Stored:
    shape, column_major, element, start = _header(opener)
    kind, element, dtype = described(_element(element, untyped))
    column_major &= sum(extent > 1 for extent in shape) > 1
    stored = Stored(kind, element, shape, partial(at_offset, opener, start), dtype, column_major)
    needed, held = stored.size * element.itemsize, length - start
    if held != needed:
        how = "it is cut off" if held < needed else "something follows the array"
        raise BadCase(f"{how}: {stored} takes {several(needed, 'byte')}, not {held:,}")
    return stored


def read_npy(path: Path, untyped: Format | None) -> Stored:
    """`untyped` is the format of raw elements, which is how numpy saves bfloat16."""
    return _array(lambda: path.open("rb"), path.stat().st_size, untyped)


def read_npz(archive: zipfile.ZipFile, untyped: Format | None) -> dict[str, Stored]:
    members = [x for x in archive.infolist() if not x.filename.startswith("__MACOSX/")]
    if any(member.filename.endswith(".pkl") for member in members):
        raise BadCase("this is a pickle, such as torch.save writes; save it as .safetensors")
    arrays: dict[str, Stored] = {}
    for member in (member for member in members if not member.filename.endswith("/")):
        name = member.filename.removesuffix(".npy")
        try:
            if name in arrays:
                raise BadCase("two arrays have this name")
            if member.flag_bits & 1 or member.compress_type not in _AS_NUMPY_PACKS:
                raise BadCase("it is encrypted, or compressed in a way that numpy does not use")
            arrays[name] = _array(partial(archive.open, member), member.file_size, untyped)
        except BadCase as error:
            raise BadCase(f"{brief(name)}: {error}") from None
    return arrays
