"""Seeded properties of the parsers. tests/fuzz/parsers.py searches the same ground for longer."""

import io
import json
import random
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from commands import CASE_FILES
from fuzz.damage import with_one_value_changed
from fuzz.targets import CASES, PROFILE, TARGETS
from gradlaw.files import json_text, oversize
from gradlaw.files.cases import cases_in, parse_cases
from gradlaw.files.profiles import parse_profile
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

texts = st.text('"\\[]{}\n x0é', max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("name", TARGETS)
def test_valid_inputs_are_read_and_damaged_ones_raise_only_our_errors(name):
    read, samples, dice = TARGETS[name].read, TARGETS[name].samples(), random.Random(0)
    for sample in samples:
        read(sample)
    refused = 0
    for sample in dice.choices(samples, k=150):
        start = dice.randrange(len(sample))
        end = dice.choice([start, start + 1, len(sample)])
        spliced = sample[:start] + bytes(dice.choices(b'"\\[]{}\n x0\xff', k=2)) + sample[end:]
        for damaged in filter(None, [spliced, with_one_value_changed(sample, dice)]):
            try:
                read(damaged)
            except GradlawError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_cases, json.dumps(CASES[:2], indent=1)), (parse_profile, PROFILE)],
    ids=["cases", "profile"],
)
@seeded
@given(data=st.data())
def test_damaged_text_is_read_or_refused_with_the_files_name(parse, text, data):
    try:
        parse(damaged(text, data), "damaged")
    except GradlawError as error:
        assert str(error).startswith("damaged:")


def damaged(text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.sampled_from([start, start + 1, len(text)]))
    return text[:start] + data.draw(texts) + text[end:]


@seeded
@given(st.lists(values, max_size=3), st.booleans(), st.data())
def test_reading_line_by_line_gives_what_reading_the_whole_does(listed, as_list, data):
    def outcome(text):
        try:
            return repr(list(json_text.documents(text)))
        except json_text.Misplaced as fault:
            return fault.line, type(fault.refusal)

    parts = [json.dumps(each, indent=1) for each in ([listed] if as_list else listed)]
    text = "\n\n".join(parts)
    text = damaged(text, data) if data.draw(st.booleans()) else text
    with mock.patch.object(json_text, "_READ_AHEAD", 1):
        assert outcome(io.StringIO(text)) == outcome(text)


def depth(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(inner, list) else 0


@seeded
@given(values, st.integers(1, 3), st.integers(1, 9))
def test_the_scan_for_nesting_agrees_with_the_parser(value, limit, chunk):
    with limited(Limits(nesting=limit)), mock.patch.object(oversize, "_CHUNK", chunk):
        assert bool(oversize.oversize(json.dumps(value))) == (depth(value) > limit)


def test_a_written_case_reads_back_the_same():
    for _, stored in cases_in(CASE_FILES):
        ((_, again),) = parse_cases(json.dumps(stored.to_json()), "again")
        assert again.to_json() == stored.to_json()
        assert (again.program.inputs, again.expect) == (stored.program.inputs, stored.expect)
