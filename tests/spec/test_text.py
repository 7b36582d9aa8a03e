"""What the text gives as a table or as JSON is what the code declares and does."""

import re
from dataclasses import MISSING, fields
from pathlib import Path

from gradlaw.backends.base import Greeting
from gradlaw.engine.interpreter import answer
from gradlaw.files.cases import read_case, read_reply
from gradlaw.files.json_text import documents
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.cases import NotOffered, Refused
from gradlaw.spec.families import PUBLIC_OPS
from gradlaw.spec.ops import OPS

SPEC = Path(__file__).parents[2] / "spec"


def declared(op):
    parameters = [f.name if f.default is MISSING else f"{f.name}={f.default}" for f in fields(op)]
    return str(op.arity or "1 or more"), parameters


def test_the_table_of_parameters_is_the_declarations():
    rows = re.findall(r"^\| (`.+?) \| (.+?) \|(.*)\|$", (SPEC / "ops.md").read_text("utf-8"), re.M)
    written = {
        name: (arity, re.findall("`(.+?)`", parameters))
        for names, arity, parameters in rows
        for name in re.findall("`(.+?)`", names)
    }
    assert written == {name: declared(OPS[name]) for name in PUBLIC_OPS}


def test_the_protocols_example_is_a_real_exchange():
    blocks = re.findall(r"```json\n(.+?)```", (SPEC / "protocol.md").read_text("utf-8"), re.S)
    greeting, case, *replies = (each for block in blocks for _, each in documents(block))
    program = read_case(case).program
    assert Greeting.read(greeting).lacks(program) is None
    assert program.resolved().to_json() == case
    assert answer(program, REFERENCE).to_json() == replies[0]
    assert [type(read_reply(reply)) for reply in replies[1:]] == [Refused, NotOffered]
