"""Text files: read as editors and shells save them, and written atomically."""

import io
import json
import os
import secrets
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest

_STANDARD_OUTPUT = object()
_kept_output: ContextVar[TextIO] = ContextVar("kept_output")


def read_text(path: Path) -> str:
    """For a file that is held whole, and so must be of a bounded size."""
    limit, text = max(limits.current().line_bytes, limits.Limits.line_bytes), io.StringIO()
    for line in read_lines(path):
        text.write(line)
        if text.tell() > limit:
            raise BadRequest(f"{path}: the file is past the limit of {limit:,} bytes")
    return text.getvalue()


def read_lines(path: Path) -> Iterator[str]:
    """UTF-8 or UTF-16, with or without a BOM, and any line ending. `-` is standard input."""
    limit = limits.current().line_bytes
    try:
        source = 0 if str(path) == "-" else path
        with open(source, "rb", closefd=source is path) as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            text = io.TextIOWrapper(file, encoding)
            for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), 1):
                if len(line) > limit:
                    raise BadRequest(f"{path}:{number}: {line_too_long()}")
                yield line
    except OSError as error:
        raise BadRequest(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise BadRequest(f"{path}: this is not UTF-8 or UTF-16 text; save it as UTF-8") from None


def line_too_long(what: str = "a line") -> str:
    return f"{what} is past the limit of {limits.current().line_bytes:,} bytes (--max-line-bytes)"


def is_standard_output(path: Path | None) -> bool:
    return str(path) in ("-", "/dev/stdout", "/dev/fd/1")


@contextmanager
def standard_output_kept_for(*written: Path | None) -> Iterator[None]:
    """If one of these is standard output, whatever is printed inside goes to standard error."""
    if not any(map(is_standard_output, written)):
        yield
        return
    token = _kept_output.set(_kept_output.get(sys.stdout))
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _kept_output.reset(token)


def require_writable(path: Path, *, in_place: bool = False) -> None:
    """Finds a bad destination before the work is done, and not after."""
    if is_standard_output(path):
        return
    with _writing(path):
        if path.is_dir():
            raise BadRequest(f"{path}: cannot be written: it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise BadRequest(f"{path}: cannot be written: it is read-only")
        if path.exists() and (in_place or not path.is_file()):
            return
        # A file is replaced by a draft beside it, so its folder must take a new file.
        folder = next(filter(os.path.exists, Path(os.path.realpath(path)).parents))
    try:
        (draft := _draft_in(folder)).touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        why = f"{folder} is not a writable folder ({error.strerror})"
        raise BadRequest(f"{path}: cannot be written: {why}") from None


class NamedTwice(BadRequest):
    def __init__(self, path: Path) -> None:
        name = "standard output" if is_standard_output(path) else path
        super().__init__(f"{name} is named twice, and one use would overwrite the other")
        self.path = path


def require_apart(written: Iterable[Path | None], read: Iterable[Path | None] = ()) -> None:
    """Each destination must be writable, and be neither an input nor another destination."""
    paths = list(filter(None, written))
    for path in named_twice(paths, read):
        raise NamedTwice(path)
    for path in paths:
        require_writable(path)


def named_twice(written: Sequence[Path], read: Iterable[Path | None]) -> list[Path]:
    """The destinations that are inputs, or are one another. A device may be named many times."""
    names = [_STANDARD_OUTPUT if is_standard_output(x) else identity(x) for x in written]
    uses = Counter([*names, *map(identity, filter(None, read))])
    return [
        path
        for path, name in zip(written, names, strict=True)
        if uses[name] > 1
        and (name is _STANDARD_OUTPUT or os.path.isfile(path) or not os.path.exists(path))
    ]


def identity(path: Path) -> object:
    """The same for every name of one file: links, and other cases where the system ignores case."""
    try:
        found = os.stat(0 if str(path) == "-" else path)
    except OSError:
        return os.path.realpath(path)
    except ValueError:  # no file has such a name
        return path
    return found.st_dev, found.st_ino


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """`-` is standard output."""
    pieces = [text] if isinstance(text, str) else text
    if is_standard_output(path):
        stream = _kept_output.get(sys.stdout)
        if hasattr(stream, "reconfigure"):  # the same bytes as a file would get
            stream.flush()
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        for piece in pieces:
            stream.write(piece)
    else:
        write_bytes(path, (piece.encode(errors="backslashreplace") for piece in pieces))


def append_text(path: Path, text: str) -> None:
    with _writing(path):
        _write(path, "ab", [text.encode(errors="backslashreplace")])


def write_bytes(path: Path, pieces: Iterable[bytes]) -> None:
    """Replaces the file in one step, so that a failure leaves the old one as it was."""
    with _writing(path):
        if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
            _write(path, "wb", pieces)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = _draft_in(target.parent)
        try:
            _write(draft, "xb", pieces)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadRequest(f"{path}: cannot be written: {error.strerror}") from None


def _draft_in(folder: Path) -> Path:
    return folder / f".gradlaw-{secrets.token_hex(6)}.tmp"


def _write(path: Path, mode: str, pieces: Iterable[bytes]) -> None:
    with open(path, mode) as file:
        file.writelines(pieces)


def printable(text: str) -> str:
    """Other people's text, with control characters spelled out so that a terminal shows them."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
