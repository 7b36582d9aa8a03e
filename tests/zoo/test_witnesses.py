"""Each fault of `Tuned` or `Extended` shows on its witness, whatever the checker sends."""

import numpy as np
import pytest

from zoo.checks import twin_of
from zoo.engine import is_kind
from zoo.faults import FAULTS, SLIGHT
from zoo.planting import WITNESSES, Draw
from zoo.tuned import Tuned

# As a share of the largest result: several roundings in 16 bits, and hundreds in the rest.
MATERIAL = {"bfloat16": 2**-5, "float16": 2**-8, "float32": 2**-16, "float64": 2**-44}
MATERIAL |= dict.fromkeys(("int32", "int64"), 0)


def differs(got, expected, share):
    if is_kind(expected.dtype):
        return not np.array_equal(got, expected)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return not np.allclose(got, expected, rtol=0, atol=share * scale, equal_nan=True)


@pytest.mark.parametrize(
    "name", [name for name in FAULTS if issubclass(FAULTS[name].engine, Tuned)]
)
def test_a_fault_shows_on_its_witness(name):
    engine, _, op, dtype = FAULTS[name]
    call, faulty = WITNESSES[name](Draw(dtype)), engine()
    expected = call.results(twin_of(engine)(), op)
    assert any(
        differs(got, right, call.share or MATERIAL[dtype])
        for _ in range(call.repeats)
        for got, right in zip(call.results(faulty, op), expected, strict=True)
    )


@pytest.mark.parametrize("name", SLIGHT)
def test_a_slight_fault_is_as_large_as_it_says(name):
    engine, kind, op, dtype = SLIGHT[name]
    call = WITNESSES[name](Draw(dtype))
    got, expected = call.results(engine(), op), call.results(Tuned(), op)
    value, *gradients = (
        np.abs(a).sum() / np.abs(b).sum() for a, b in zip(got, expected, strict=True)
    )
    if kind == "truncation":
        assert (np.abs(got[0]) <= np.abs(expected[0])).all()
        assert (got[0] != expected[0]).mean() > 0.25
    else:
        assert value == (pytest.approx(1.005, abs=1e-3) if kind.startswith("values") else 1)
    for gradient in gradients:
        assert gradient == (pytest.approx(0.995, abs=1e-3) if kind.startswith("gradients") else 1)
