"""Seeded properties of the parsers. tests/fuzz/parsers.py searches the same ground for longer."""

import contextlib
import copy
import json
from unittest import mock

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from commands import CASE_FILES
from gradlaw.backends.base import Greeting
from gradlaw.backends.wire import PACKED
from gradlaw.files import oversize
from gradlaw.files.cases import load_all, parse_cases, read_case, read_reply
from gradlaw.files.json_text import parse_line
from gradlaw.files.profiles import parse_profile, read_profile
from gradlaw.spec.errors import GradlawError
from gradlaw.spec.limits import Limits, limited

pytestmark = pytest.mark.slow

seeded = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

CASES = [json.loads(line) for path in CASE_FILES for line in path.read_text().splitlines()]
GREETING = {"gradlaw": 1, "name": "b", "dtypes": ["f32"], "ops": ["add"], "compiles": True}
PROFILE = {"gradlaw": 1, "conventions": {"subnormals": {"add": "flushed"}}, "ulps": {"exp": 1}}
PACKED_REPLY = {"outputs": {"y": {"dtype": "f32", "shape": [1], "packed": "AACAPw=="}}}

texts = st.text('"\\[]{}\n x0é', max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize(
    ("read", "documents"),
    [
        (lambda document: read_case(document).program.refusal(), CASES),
        (read_reply, [each["expect"] for each in CASES]),
        (lambda document: read_reply(document, PACKED.read).to_json(), [PACKED_REPLY]),
        (Greeting.read, [GREETING]),
        (read_profile, [PROFILE]),
    ],
    ids=["case", "reply", "packed reply", "greeting", "profile"],
)
@seeded
@given(data=st.data())
def test_any_value_in_any_field_raises_only_our_errors(read, documents, data):
    document = copy.deepcopy(data.draw(st.sampled_from(documents)))
    read(document)
    holder, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.booleans()):
        holder[key] = data.draw(values)
    else:
        del holder[key]
    with contextlib.suppress(GradlawError):
        read(parse_line(json.dumps(document).encode()))


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_cases, json.dumps(CASES[:2], indent=1)), (parse_profile, tomlkit.dumps(PROFILE))],
    ids=["cases", "profile"],
)
@seeded
@given(data=st.data())
def test_damaged_text_is_read_or_refused_with_the_files_name(parse, text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.sampled_from([start, start + 1, len(text)]))
    try:
        parse(text[:start] + data.draw(texts) + text[end:], "damaged")
    except GradlawError as error:
        assert str(error).startswith("damaged:")


def depth(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(inner, list) else 0


@seeded
@given(values, st.integers(1, 3), st.integers(1, 9))
def test_the_scan_for_nesting_agrees_with_the_parser(value, limit, chunk):
    with limited(Limits(nesting=limit)), mock.patch.object(oversize, "_CHUNK", chunk):
        assert bool(oversize.oversize(json.dumps(value))) == (depth(value) > limit)


def test_a_written_case_reads_back_the_same():
    for _, stored in load_all(CASE_FILES):
        ((_, again),) = parse_cases(json.dumps(stored.to_json()), "again")
        assert again.to_json() == stored.to_json()
        assert (again.program.inputs, again.expect) == (stored.program.inputs, stored.expect)
