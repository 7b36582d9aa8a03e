"""What the text gives as JSON is what the code does."""

import re
from pathlib import Path

from gradlaw.backends.base import Greeting
from gradlaw.engine.interpreter import answer
from gradlaw.files.cases import read_case, read_reply
from gradlaw.files.json_text import documents
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.cases import NotOffered, Refused

SPEC = Path(__file__).parents[2] / "spec"


def test_the_protocols_example_is_a_real_exchange():
    blocks = re.findall(r"```json\n(.+?)```", (SPEC / "protocol.md").read_text("utf-8"), re.S)
    greeting, case, *replies = (each for block in blocks for _, each in documents(block))
    program = read_case(case).program
    assert Greeting.read(greeting).lacks(program) is None
    assert program.resolved().to_json() == case
    assert answer(program, REFERENCE).to_json() == replies[0]
    assert [type(read_reply(reply)) for reply in replies[1:]] == [Refused, NotOffered]
