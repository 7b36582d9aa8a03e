"""Opens a file of tensors, whose kind is told by its first bytes and not by its name."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from numpy.lib.format import MAGIC_PREFIX

from gradlaw.files.npy import read_npy, read_npz
from gradlaw.files.safetensors import read_safetensors
from gradlaw.files.stored import Stored
from gradlaw.spec.errors import BadCase, BadRequest, Refusal
from gradlaw.spec.formats import Format


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Names the file in whatever goes wrong inside."""
    try:
        yield
    except (Refusal, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise BadRequest(f"{name}: {str(error) or 'it is cut off'}") from None
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadRequest(f"{name}: cannot be read: {reason}") from None


def tensors_in(path: Path, untyped: Format | None, closing: ExitStack) -> dict[str, Stored]:
    """The one array of a .npy file has the empty name."""
    with reading(path):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise BadCase("it is a pipe or a device, and a file is needed")
        with path.open("rb") as stream:
            start = stream.read(64)
        if start.startswith(MAGIC_PREFIX):
            return {"": read_npy(path, untyped)}
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return read_npz(closing.enter_context(zipfile.ZipFile(path)), untyped)
        if start[8:].lstrip().startswith(b"{"):
            return read_safetensors(path)[0]
        raise BadCase(_what_else(start))


def _what_else(start: bytes) -> str:
    if start.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer; `git lfs pull` fetches the file"
    if start.startswith(b"\x80"):
        return "this is a pickle, which is never loaded; save it as .npy, .npz or .safetensors"
    return "this is no .npy, .npz or .safetensors file" if start else "the file is empty"
