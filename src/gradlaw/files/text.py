"""Text files: read as editors and shells save them, and written atomically."""

import io
import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a BOM, and any line ending. `-` is standard input."""
    lines: list[str] = []
    limit = limits.current().line_bytes
    try:
        source = sys.stdin.fileno() if str(path) == "-" else path
        with open(source, "rb", closefd=source is path) as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            text = io.TextIOWrapper(file, encoding)
            while line := text.readline(limit + 1):
                lines.append(line)
                if len(line) > limit:
                    raise BadRequest(f"{path}:{len(lines)}: {line_too_long()}")
    except OSError as error:
        raise BadRequest(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise BadRequest(f"{path}: this is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    return "".join(lines)


def line_too_long() -> str:
    return f"a line is past the limit of {limits.current().line_bytes:,} bytes (--max-line-bytes)"


def require_writable(path: Path) -> None:
    """Finds a bad destination before the work is done, and not after."""
    if os.path.isdir(path):
        raise BadRequest(f"{path}: cannot be written: it is a folder")
    existing = next(filter(os.path.exists, (path, *path.absolute().parents)))
    if not os.access(existing, os.W_OK) or not (existing == path or existing.is_dir()):
        raise BadRequest(f"{path}: cannot be written: {existing} is not a writable folder")


def require_apart(written: Iterable[Path | None], read: Iterable[Path | None] = ()) -> None:
    """Each destination must be writable, and be neither an input nor another destination."""
    taken = set(map(_identity, filter(None, read)))
    for path in filter(None, written):
        require_writable(path)
        if _identity(path) in taken and (path.is_file() or not path.exists()):
            raise BadRequest(f"{path} is named twice, and one use would overwrite the other")
        taken.add(_identity(path))


def _identity(path: Path) -> object:
    """The same for every name of one file: links, and other cases where the system ignores case."""
    try:
        found = os.stat(0 if str(path) == "-" else path)
    except OSError:
        return os.path.realpath(path)
    except ValueError:  # no file has such a name
        return path
    return found.st_dev, found.st_ino


def write_text(path: Path, text: str | Iterable[str]) -> None:
    pieces = [text] if isinstance(text, str) else text
    write_bytes(path, (piece.encode(errors="backslashreplace") for piece in pieces))


def write_bytes(path: Path, pieces: Iterable[bytes]) -> None:
    """Replaces the file in one step, so that a failure leaves the old one as it was."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            _write(path, "wb", pieces)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".gradlaw-{secrets.token_hex(6)}.tmp")
        try:
            _write(draft, "xb", pieces)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadRequest(f"{path}: cannot be written: {error.strerror}") from None


def _write(path: Path, mode: str, pieces: Iterable[bytes]) -> None:
    with open(path, mode) as file:
        file.writelines(pieces)


def printable(text: str) -> str:
    """Other people's text, with control characters spelled out so that a terminal shows them."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
