"""Reads two tensors of one shape side by side, a piece at a time."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import product
from math import prod
from typing import IO, NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.files.stored import Stored
from gradlaw.spec.errors import BadCase
from gradlaw.spec.shapes import Shape

PIECE_BYTES = 2**21
RUN = 1024
"""A box is about this long at each end, so that it is read in long runs in either order."""


class Piece(NamedTuple):
    a: Array
    b: Array
    positions: Callable[[Array], Array]
    """From places in the piece to row-major positions in the tensor."""


def pieces(a: Stored, b: Stored) -> Iterator[Piece]:
    with ExitStack() as stack:
        streams = [stack.enter_context(x.open()) for x in (a, b)]
        if a.column_major == b.column_major:
            yield from _in_stored_order(a, b, streams)
        elif a.size:
            yield from _in_boxes(a, b, [_seekable(stream, stack) for stream in streams])


def _read(stream: IO[bytes], x: Stored, count: int) -> Array:
    data = stream.read(count * x.element.itemsize)
    if len(data) < count * x.element.itemsize:
        raise BadCase("a tensor is cut off")
    elements = np.frombuffer(data, x.element)
    return elements if x.element.isnative else elements.astype(x.element.newbyteorder())


def _in_stored_order(a: Stored, b: Stored, streams: Sequence[IO[bytes]]) -> Iterator[Piece]:
    step = max(1, PIECE_BYTES // a.element.itemsize)
    for start in range(0, a.size, step):

        def positions(places: Array, start: int = start) -> Array:
            if not a.column_major:
                return places + start
            index = np.unravel_index(places + start, a.shape, order="F")
            return np.asarray(np.ravel_multi_index(index, a.shape))

        count = min(step, a.size - start)
        yield Piece(_read(streams[0], a, count), _read(streams[1], b, count), positions)


def _seekable(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """An archive's member goes back by reading itself again, so it is unpacked once."""
    if not isinstance(stream, zipfile.ZipExtFile):
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _box_extents(shape: Shape, itemsize: int) -> list[int]:
    extents = [1] * len(shape)
    for axes in (range(len(shape)), reversed(range(len(shape)))):
        room = max(1, RUN * 8 // max(itemsize, 8))
        for axis in axes:
            extents[axis] = max(extents[axis], min(shape[axis], room))
            room = -(-room // shape[axis])
    # One long axis between short ones leaves the box small, and the boxes many.
    longest = max(range(len(shape)), key=lambda axis: shape[axis] // extents[axis])
    spare = max(1, PIECE_BYTES // itemsize // prod(extents))
    extents[longest] = min(shape[longest], extents[longest] * spare)
    return extents


def _read_box(stream: IO[bytes], start: int, x: Stored, box: Sequence[range]) -> Array:
    shape, box = (x.shape[::-1], box[::-1]) if x.column_major else (x.shape, box)
    # From this axis on, the box is one run of the file.
    split = max((axis for axis, span in enumerate(box) if len(span) < shape[axis]), default=0)
    strides = [prod(shape[axis + 1 :]) for axis in range(split + 1)]
    runs = []
    for corner in product(*box[:split], box[split][:1]):
        offset = sum(at * stride for at, stride in zip(corner, strides, strict=True))
        stream.seek(start + offset * x.element.itemsize)
        runs.append(_read(stream, x, len(box[split]) * strides[split]))
    elements = np.concatenate(runs).reshape([len(span) for span in box])
    return (elements.T if x.column_major else elements).reshape(-1)


def _in_boxes(a: Stored, b: Stored, streams: Sequence[IO[bytes]]) -> Iterator[Piece]:
    """One is row-major and the other column-major."""
    starts = [stream.tell() for stream in streams]
    extents = _box_extents(a.shape, a.element.itemsize)
    spans = [
        [range(at, min(at + step, extent)) for at in range(0, extent, step)]
        for extent, step in zip(a.shape, extents, strict=True)
    ]
    for box in product(*spans):

        def positions(places: Array, box: Sequence[range] = box) -> Array:
            inside = np.unravel_index(places, [len(span) for span in box])
            index = [at + span.start for at, span in zip(inside, box, strict=True)]
            return np.asarray(np.ravel_multi_index(index, a.shape))

        left, right = (_read_box(*each, box) for each in zip(streams, starts, (a, b), strict=True))
        yield Piece(left, right, positions)
