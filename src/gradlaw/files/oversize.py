"""Finds a passed limit in raw JSON text, since parsing it would take many times its size."""

import re
from collections.abc import Iterator

import numpy as np

from gradlaw.spec import limits
from gradlaw.spec.errors import TooLarge

_CHUNK = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}\n'))
_DEPTH_CHANGES = np.zeros(256, np.int8)
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1
_STEPS = re.compile(r'"steps"\s*+:')
_SHAPE = re.compile(r'"shape"\s*+:\s*+\[[^\]]{4096}[^\]]*+')
# A shorter list is left to the parser, which can name the field, and expect the refusal.
_LONGEST_PARSED_SHAPE = 4096


def oversize(text: str) -> tuple[int, TooLarge] | None:
    """A limit that the text passes, with the line on which it does."""
    if len(text) > _CHUNK and (found := _long_list(text)):
        return text.count("\n", 0, found[0]) + 1, found[1]
    line = _line_too_deep(text)
    return (line, too_deep()) if line else None


def too_deep() -> TooLarge:
    return TooLarge(f"the nesting is past the limit of {limits.current().nesting} (--max-nesting)")


def _long_list(text: str) -> tuple[int, TooLarge] | None:
    most_steps = limits.current().steps
    if text.count('"args"') > most_steps:
        starts = [match.start() for match in _STEPS.finditer(text)]
        for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
            # Every step has each of these fields. A tensor may be named like one of them.
            count = min(text.count(field, start, end) for field in ('"out"', '"op"', '"args"'))
            if count > most_steps:
                return start, TooLarge(f"steps: {limits.too_many_steps(count)}")
    for match in _SHAPE.finditer(text):
        if (rank := text.count(",", *match.span()) + 1) > _LONGEST_PARSED_SHAPE:
            return match.start(), TooLarge(f"shape: {limits.too_many_axes(rank)}")
    return None


def _line_too_deep(text: str) -> int | None:
    limit = limits.current().nesting
    if text.count("[") + text.count("{") <= limit:
        return None
    depth, line, quoted = 0, 1, False
    for marks in _structure(text):
        codes = np.frombuffer(marks, np.uint8)
        changes = _DEPTH_CHANGES.take(codes)
        if quoted or b'"' in marks:
            in_string = np.logical_xor.accumulate(codes == ord('"')) ^ quoted
            changes[in_string], quoted = 0, bool(in_string[-1])
        depths = changes.cumsum(dtype=np.int32)
        if depth + int(depths.max()) > limit:
            return line + marks.count(b"\n", 0, int((depths > limit - depth).argmax()))
        depth, line = depth + int(depths[-1]), line + marks.count(b"\n")
    return None


def _structure(text: str) -> Iterator[bytes]:
    """The brackets and line ends, and the quotes that matter to them, a piece at a time."""
    escape = b""
    for start in range(0, len(text), _CHUNK):
        piece = escape + text[start : start + _CHUNK].encode("ascii", "replace")
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        if marks := piece.translate(None, _NOT_STRUCTURE).replace(b'""', b""):
            yield marks
