"""Reads .npy and .npz files. Nothing is unpickled, and no array is loaded whole."""

import ast
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from gradlaw.diffing.stored import Opener, Stored, described
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.formats import Format, float8_e5m2

NPY_MAGIC = b"\x93NUMPY"
_AS_NUMPY_PACKS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_LONGEST_HEADER, _LARGEST_ELEMENT, _MOST_AXES = 10_000, 2**16, 64


def _header(stream: IO[bytes]) -> tuple[dict[str, Any], int]:
    """The header's fields and its length. numpy's own reader fails on what ml_dtypes writes."""
    start = stream.read(8)
    if len(start) < 8 or not start.startswith(NPY_MAGIC):
        raise BadCase("this is no .npy array")
    if start[6] not in (1, 2, 3):
        raise BadCase(f"version {start[6]} of the .npy format is not known")
    width = 2 if start[6] == 1 else 4
    length = int.from_bytes(stream.read(width), "little")
    if length > _LONGEST_HEADER:
        raise BadCase(f"its header is past the limit of {_LONGEST_HEADER:,} bytes")
    try:
        fields = ast.literal_eval(stream.read(length).decode("latin-1").strip())
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or fields.keys() != {"descr", "fortran_order", "shape"}:
        raise BadCase("its header is damaged or cut off")
    return fields, 8 + width + length


def _element(descr: object, untyped: Format | None) -> np.dtype[Any]:
    if descr in ("<f1", "|f1"):
        return NUMPY_TYPES[float8_e5m2]
    try:
        element = np.lib.format.descr_to_dtype(descr)  # type: ignore[arg-type]
    except (TypeError, ValueError, SyntaxError, IndexError):
        raise BadCase(f"its type {brief(descr)} is not known") from None
    if element.hasobject:
        raise BadCase("it holds pickled Python objects, which are never loaded")
    if element.subdtype or not 0 < element.itemsize <= _LARGEST_ELEMENT:
        raise BadCase(f"elements of the type {brief(descr)} cannot be compared")
    is_bare = element.kind == "V" and element.fields is None
    if is_bare and untyped and untyped.bits == 8 * element.itemsize:
        return NUMPY_TYPES[untyped]
    return element


def _array(opener: Opener, length: int, untyped: Format | None) -> Stored:
    with opener() as stream:
        fields, start = _header(stream)
    shape = fields["shape"]
    is_shape = isinstance(shape, tuple) and all(type(n) is int and n >= 0 for n in shape)
    if not is_shape or len(shape) > _MOST_AXES or not isinstance(fields["fortran_order"], bool):
        raise BadCase(f"its header is damaged, with the shape {brief(shape)}")
    kind, element, dtype = described(_element(fields["descr"], untyped))
    column_major = fields["fortran_order"] and sum(extent > 1 for extent in shape) > 1
    stored = Stored(kind, element, shape, partial(at_offset, opener, start), dtype, column_major)
    needed, held = stored.size * element.itemsize, length - start
    if held != needed:
        how = "it is cut off" if held < needed else "something follows the array"
        raise BadCase(f"{how}: {stored} takes {needed:,} bytes, and there are {held:,}")
    return stored


@contextmanager
def at_offset(opener: Opener, offset: int) -> Iterator[IO[bytes]]:
    with opener() as stream:
        stream.seek(offset)
        yield stream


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
