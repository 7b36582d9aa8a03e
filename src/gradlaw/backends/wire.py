"""How a tensor is spelled on a pipe."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.files.fields import member, typed
from gradlaw.files.tensors import read_signature, read_tensor
from gradlaw.spec.errors import BadCase, several
from gradlaw.spec.formats import Format, boolean
from gradlaw.spec.program import Program, tensor_json
from gradlaw.spec.words import Words


class Wire:
    """The process protocol: one hex word for each float, and a kind as JSON has it."""

    descriptors: tuple[int, ...] = ()
    """The open files that the other side needs."""

    def case(self, program: Program) -> dict[str, Any]:
        return program.to_json(self.write)

    def outputs(self, values: Mapping[str, Words]) -> dict[str, Any]:
        return {"outputs": {name: self.write(words) for name, words in values.items()}}

    def write(self, words: Words) -> dict[str, Any]:
        return tensor_json(words)

    def read(self, document: object) -> tuple[Words, frozenset[int]]:
        words = _read_at_once(typed(document, dict))
        return (words, frozenset()) if words else read_tensor(document)


def _read_at_once(fields: dict[str, Any]) -> Words | None:
    """None unless it is a flat list of well-formed elements. `read_tensor` reads all else."""
    if fields.keys() != {"dtype", "shape", "data"} or not isinstance(fields["data"], list):
        return None
    (dtype, shape), data = read_signature(fields), fields["data"]
    if len(data) != prod(shape):
        return None
    buffer = _pack_hex(dtype, data) if dtype.is_float else _pack_kind(dtype, data)
    return Words(dtype, shape, buffer) if buffer else None


def _pack_kind(kind: Format, data: list[Any]) -> bytes | None:
    """On a pipe a bool may be 0 or 1, which is how C prints one."""
    types = set(map(type, data))
    if (types <= {bool, int} and set(data) <= {0, 1}) if kind is boolean else types == {int}:
        with suppress(OverflowError):
            return np.array(data, NUMPY_TYPES[kind]).tobytes()
    return None


def _pack_hex(dtype: Format, data: list[Any]) -> bytes | None:
    if set(map(type, data)) != {str}:
        return None
    size, text = dtype.bits // 8, " ".join(data) + " "
    word = f"0x[0-9a-fA-F]{{{2 * size}}} "
    if text.count(" ") != len(data) or not re.fullmatch(f"(?:{word})*+", text):
        return None
    words = np.frombuffer(bytes.fromhex(text.replace("0x", "")), f">u{size}")
    return words.astype(f"u{size}").tobytes()


class Packed(Wire):
    """Raw bytes, which are far quicker. Only between gradlaw and its own child, on one machine."""

    def write(self, words: Words) -> dict[str, Any]:
        packed = base64.b64encode(words.buffer).decode()
        return {"dtype": words.dtype.name, "shape": list(words.shape), "packed": packed}

    def read(self, document: object) -> tuple[Words, frozenset[int]]:
        fields = typed(document, dict)
        try:
            buffer = base64.b64decode(member(fields, "packed", str))
        except ValueError:
            raise BadCase("the packed words are not base64") from None
        words = Words(*read_signature(fields), buffer)
        if 8 * len(buffer) != words.size * words.dtype.bits:
            raise BadCase(f"{several(len(buffer), 'byte')} cannot fill shape {list(words.shape)}")
        return words, frozenset()


PROTOCOL, PACKED = Wire(), Packed()
