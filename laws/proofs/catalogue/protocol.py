"""What is written to a backend, and what is read from it, is spelled as the protocol says."""

import json
from itertools import product
from typing import Any

from gradlaw.backends.base import Greeting
from gradlaw.backends.wire import PROTOCOL, Wire
from gradlaw.files.cases import read_reply
from gradlaw.laws.proofs.grids import step
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.spec.cases import Outputs
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words


def _words(dtype: Format) -> Words:
    """Each value of each byte, and in a narrow format every word."""
    if dtype.bits <= 16:
        return Words.pack(dtype, (1 << dtype.bits,), range(1 << dtype.bits))
    words = [byte << shift for shift in range(0, dtype.bits, 8) for byte in range(256)]
    return Words.pack(dtype, (len(words),), words)


def _unpadded(real: Any, wire: Wire, words: Words) -> Any:
    return real(wire, words) | {"data": list(map(hex, words.unpack()))}


def _backwards(real: Any, wire: Wire, document: Any) -> Any:
    return real(wire, document | {"data": document["data"][::-1]})


@proof(
    "protocol.words",
    clauses=["protocol.case", "protocol.reply"],
    bounds="all words of 8 and 16 bits; each value of each byte of the wider ones",
    strength=Strength.ENUMERATED,
    controls=[
        Control("words without their leading zeros", Wire, "write", _unpadded),
        Control("data that is read backwards", Wire, "read", _backwards),
    ],
)
def a_word_crosses_the_pipe_unchanged(prover: Prover) -> None:
    """A case spells a word in hex at its format's width, and a reply so spelled gives it back."""
    for x in map(_words, FORMATS.values()):
        data = [f"0x{word:0{x.dtype.bits // 4}x}" for word in x.unpack()]
        spelled = {"dtype": x.dtype.name, "shape": list(x.shape), "data": data}
        case = json.loads(json.dumps(PROTOCOL.case(Program({"x": x}, (), ("x",)))))
        prover.holds(case["inputs"] == {"x": spelled}, f"a case in {x.dtype}", x.size)
        reply = read_reply({"outputs": {"x": spelled}}, PROTOCOL.read)
        is_same = isinstance(reply, Outputs) and reply.values == {"x": x}
        prover.holds(is_same, f"a reply in {x.dtype}", x.size)


@proof(
    "protocol.offers",
    clauses=["protocol.greeting"],
    bounds="every subset of the formats, with and without `cast`; a cast between any two formats",
    strength=Strength.ENUMERATED,
    controls=[Control("a case that is always sent", Greeting, "lacks", lambda real, *_: None)],
)
def a_case_holds_only_what_is_listed(prover: Prover) -> None:
    """A case counts as offered just when the greeting lists its op and all of its formats."""
    for listed, op in product(product((False, True), repeat=len(FORMATS)), ("cast", "neg")):
        names = [name for name, is_listed in zip(FORMATS, listed, strict=True) if is_listed]
        greeting = Greeting.read({"gradlaw": 1, "name": "any", "dtypes": names, "ops": [op]})
        for source, target in product(FORMATS.values(), repeat=2):
            x = Words.pack(source, (), [0])
            program = Program({"x": x}, (step("cast", "x", dtype=target),), ("y",))
            offered = op == "cast" and {source.name, target.name} <= set(names)
            prover.same(greeting.lacks(program) is None, offered, (names, op, source, target))
