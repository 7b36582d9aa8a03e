"""How a tensor is spelled on a pipe."""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

from gradlaw.files.cases import TensorReader
from gradlaw.files.fields import member, typed
from gradlaw.files.tensors import read_signature, read_tensor
from gradlaw.spec.errors import BadCase
from gradlaw.spec.program import TensorWriter, tensor_json
from gradlaw.spec.words import Words


class Wire(NamedTuple):
    read: TensorReader
    write: TensorWriter

    def outputs(self, values: Mapping[str, Words]) -> dict[str, Any]:
        return {"outputs": {name: self.write(words) for name, words in values.items()}}


def _read_packed(document: object) -> tuple[Words, frozenset[int]]:
    fields = typed(document, dict)
    try:
        buffer = base64.b64decode(member(fields, "packed", str))
    except ValueError:
        raise BadCase("the packed words are not base64") from None
    words = Words(*read_signature(fields), buffer)
    if 8 * len(buffer) != words.size * words.dtype.bits:
        raise BadCase(f"{len(buffer)} bytes do not fill shape {list(words.shape)}")
    return words, frozenset()


def _write_packed(words: Words) -> dict[str, Any]:
    packed = base64.b64encode(words.buffer).decode()
    return {"dtype": words.dtype.name, "shape": list(words.shape), "packed": packed}


PROTOCOL = Wire(read_tensor, tensor_json)
"""The process protocol: one hex word for each element."""

PACKED = Wire(_read_packed, _write_packed)
"""Raw bytes, which are far quicker. Only between gradlaw and its own child, on one machine."""
