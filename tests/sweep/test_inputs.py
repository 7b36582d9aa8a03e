"""Every input is tried once, and a part is just what was asked for."""

import numpy as np
import pytest

from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.spec.formats import float16
from gradlaw.sweep.inputs import chosen_inputs
from sweep.planted import sweep_command


def every_operand(inputs, size):
    rows = []
    for batch in inputs.cut(size):
        start = batch.start % size
        rows.append(np.array(batch.operands(batch.numbers(size)))[:, start : start + batch.count])
    return np.concatenate(rows, 1)


def test_every_word_comes_once_and_in_the_order_of_its_value():
    (words,) = every_operand(chosen_inputs("exp", "float16"), 2**12)
    assert sorted(words.tolist()) == list(range(2**16))
    values = words.view(NUMPY_TYPES[float16])
    numbers = values[~np.isnan(values)]
    assert (numbers[1:] >= numbers[:-1]).all()


def test_every_pair_comes_once():
    a, b = every_operand(chosen_inputs("add", "float8_e5m2"), 2**10).tolist()
    assert len(a) == len(set(zip(a, b, strict=True))) == 2**16


@pytest.mark.parametrize(
    ("op", "dtype", "low", "high", "first", "last", "count"),
    [
        ("exp", "float32", None, None, [0xFFFFFFFF], [0x7FFFFFFF], 2**32),
        ("add", "float16", None, None, [0xFFFF, 0xFFFF], [0x7FFF, 0x7FFF], 2**32),
        ("exp", "float32", "1", "2", [0x3F800000], [0x40000000], 2**23 + 1),
        ("exp", "float32", "-0", "0", [0x80000000], [0], 2),
        ("exp", "float16", "-inf", "0xBC00", [0xFC00], [0xBC00], 0x4001),
        ("exp", "float8_e4m3fn", "-inf", "1e9", [0xFE], [0x7E], 254),
        ("fma", "e5m2", "1", "1", [0x3C, 0xFF, 0xFF], [0x3C, 0x7F, 0x7F], 2**16),
        ("logical_or", "bool", None, None, [0, 0], [1, 1], 4),
        ("logical_or", "bool", "true", "0x01", [1, 0], [1, 1], 2),
        ("mul", "bfloat16", "1", "1", [0x3F80, 0xFFFF], [0x3F80, 0x7FFF], 2**16),
    ],
)
def test_a_part_includes_both_its_ends(op, dtype, low, high, first, last, count):
    inputs = chosen_inputs(op, dtype, None, low, high)
    assert (inputs.words(inputs.start), inputs.words(inputs.stop - 1)) == (first, last)
    assert inputs.count == sum(piece.count for piece in inputs.cut(2**22)) == count


def test_integers_come_in_the_order_of_their_values():
    whole = chosen_inputs("cast", "int32", "float32")
    assert (whole.spelled(0), whole.spelled(2**32 - 1)) == (["-2147483648"], ["2147483647"])
    (words,) = every_operand(chosen_inputs("cast", "int32", "float32", "-2", "0x00000001"), 8)
    assert words.view(np.int32).tolist() == [-2, -1, 0, 1]


def test_a_part_sends_only_its_own_inputs_and_each_at_its_usual_position():
    inputs = chosen_inputs("exp", "float32", None, "0x7ffffffa", "0x7ffffffc")
    (words,) = inputs.operands(inputs.numbers(8))
    assert (words - 0x7FFFFFF8).tolist() == [2, 2, 2, 3, 4, 4, 4, 4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("expp --dtype f16", "did you mean 'exp'?"),
        ("matmul --dtype f16", "not elementwise"),
        ("where --dtype f16", "mixes formats"),
        ("exp --dtype int32", "it takes no int32"),
        ("cast --dtype int32 --into f16 --from 1.5", "int32 does not hold '1.5'"),
        ("exp --dtype float", "ambiguous"),
        ("exp --dtype float64", "2^64 inputs"),
        ("add --dtype float32", "2^64 inputs"),
        ("cast --dtype f16", "needs --into"),
        ("exp --dtype f16 --into bf16", "only cast"),
        ("exp --dtype f16 --from 2 --to 1", "lies above"),
        ("exp --dtype f16 --from one", "'one' is not a number"),
        ("exp --dtype f16 --to nan", "by its word"),
        ("exp --dtype f16 --to 0x3f800000", "4 hex digits"),
        ("exp --dtype f16 --exact --profile spec", "give one"),
        ("exp --dtype f16 --backend nump", "did you mean 'numpy'?"),
        ("exp --dtype bf16 --backend numpy", "does not list bfloat16"),
        ("exp --dtype f16 --state report.json", "named twice"),
        ("exp --dtype f16 --state .", "it is a folder"),
    ],
)
def test_a_bad_request_is_status_2(arguments, cause):
    done, report = sweep_command(*arguments.split())
    assert done.returncode == 2
    assert report is None if "report.json" in arguments else cause in report["error"]
    assert cause in done.stderr
