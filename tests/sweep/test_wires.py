"""The quick ways in which tensors travel carry the same words as the plain one."""

import numpy as np
import pytest

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.spool import Spooled, new_spool
from gradlaw.backends.wire import PROTOCOL
from gradlaw.files.tensors import read_tensor
from gradlaw.spec.errors import BadCase
from gradlaw.spec.formats import FORMATS, float16
from gradlaw.spec.program import Program, tensor_json
from gradlaw.spec.words import Words


def random_words(dtype, *shape):
    size = int(np.prod(shape)) * dtype.bits // 8
    return Words(dtype, shape, np.random.default_rng(size).bytes(size))


@pytest.mark.parametrize("dtype", FORMATS.values())
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_hex_words_are_spelled_as_in_a_file(dtype, shape):
    words = random_words(dtype, *shape)
    assert PROTOCOL.write(words) == tensor_json(words)
    assert PROTOCOL.read(tensor_json(words)) == (words, frozenset())


@pytest.mark.parametrize("data", [["0X3C00", "0x0001"], ["0x3c00", 1], ["nan", "0x0001"]])
def test_other_spellings_are_still_read(data):
    document = {"dtype": "float16", "shape": [2], "data": data}
    assert PROTOCOL.read(document) == read_tensor(document)


@pytest.mark.parametrize(
    "data", [["0x3c00 0x3c00", "0x0001"], ["0x3c0", "00x0001"], ["0x3c00", ""], ["0x3c00"]]
)
def test_malformed_words_are_still_refused(data):
    with pytest.raises(BadCase):
        PROTOCOL.read({"dtype": "float16", "shape": [2], "data": data})


def test_several_tensors_share_the_spool_and_the_next_message_reuses_it():
    wire = Spooled(new_spool())
    values = {name: random_words(float16, n) for name, n in [("a", 5000), ("b", 3), ("c", 7000)]}
    message = wire.outputs(values)
    assert [x.get("spooled") for x in message["outputs"].values()] == [0, None, 10000]
    assert {name: wire.read(x)[0] for name, x in message["outputs"].items()} == values
    assert wire.outputs(values) == message


@pytest.mark.parametrize("dtype", FORMATS.values())
def test_a_library_gets_its_own_copy_at_an_aligned_address(dtype):
    given = []
    backend = Adapter("mine", dtypes=[dtype], ops={}, from_numpy=lambda x: given.append(x) or x)
    inputs = {str(shape): random_words(dtype, *shape) for shape in [(), (1,), (3, 5), (2000,)]}
    assert backend.answer(Program(inputs, (), tuple(inputs))).values == inputs
    assert [(x.ctypes.data % 64, x.flags.writeable) for x in given] == [(0, True)] * 4
