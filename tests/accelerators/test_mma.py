"""`gl.mma` against a stand-in that was written apart from it, and its refusals."""

import ml_dtypes
import numpy as np
import pytest

import gradlaw as gl
from gradlaw.spec.units import UNITS
from zoo.devices import GPUS, in_a_unit, tf32

ROWS = [(unit, name) for unit, rows in GPUS.items() for name in rows]


def drawn(shape, name, dice, spread):
    x = dice.normal(size=shape) * 2.0 ** dice.integers(-spread, spread // 2 + 1, shape)
    x = np.where(dice.random(shape) < 0.1, 0, x)
    with np.errstate(all="ignore"):
        return x.astype(getattr(ml_dtypes, name, name))


@pytest.mark.parametrize(("unit", "name"), ROWS)
@pytest.mark.parametrize("spread", [1, 12, 140])
def test_it_gives_the_words_of_the_stand_in(unit, name, spread, on):
    dice, (length, kept) = np.random.default_rng(spread), GPUS[unit][name]
    own = min(spread, -ml_dtypes.finfo(name).minexp + 4)
    a, b = drawn((2, 3, 70), name, dice, own), drawn((70, 4), name, dice, own)
    c = drawn((2, 3, 4), "float32", dice, spread)
    read = [tf32(x) if name == "float32" else x for x in (a, b)]
    least, adds_last = ml_dtypes.finfo(name).minexp, (length, kept) == (32, 25)
    owed = in_a_unit(*read, c, length, kept, least, adds_last=adds_last)
    got = gl.mma(*(gl.tensor(x, on=on) for x in (a, b, c)), unit=unit)
    assert got.words == gl.cast(gl.tensor(owed), dtype="float32").words


def test_each_unit_has_a_stand_in():
    assert {str(rows) for rows in UNITS.values()} == {str(UNITS[name]) for name in GPUS}


def test_a_product_in_many_pieces_has_the_same_words(monkeypatch):
    dice = np.random.default_rng(0)
    a, b = (gl.tensor(drawn(shape, "float16", dice, 4)) for shape in ((2, 9, 75), (75, 11)))
    whole = gl.mma(a, b, gl.tensor(1, "float32"), unit="a100").words
    monkeypatch.setattr("gradlaw.fast.tuning.BLOCK", 40)
    assert gl.mma(a, b, gl.tensor(1, "float32"), unit="a100").words == whole


def test_with_no_term_it_is_c(on):
    a, b = (gl.tensor(np.zeros(shape, "float16"), on=on) for shape in ((1, 0), (0, 1)))
    assert gl.mma(a, b, gl.tensor(-0.0, "float32"), unit="v100").words == (0x80000000,)


def test_its_gradients_are_those_of_a_product(on):
    a, b = gl.tensor([[1, 2]], "bfloat16", on=on), gl.tensor([[3], [5]], "bfloat16", on=on)
    pull = gl.vjp(lambda *xs: gl.mma(*xs, unit="h100"), a, b, gl.tensor(0, "float32"))[1]
    assert [x.tolist() for x in pull([[2]])] == [[[6, 10]], [[2], [4]], 2]


@pytest.mark.parametrize(
    ("formats", "c", "unit", "error", "said"),
    [
        ("bf16 bf16 f32", (), "v100", gl.FormatMismatch, "takes float16, and no bfloat16"),
        ("f16 bf16 f32", (), "h100", gl.FormatMismatch, "share one format"),
        ("f16 f16 f16", (), "h100", gl.FormatMismatch, "c must be float32"),
        ("f16 f16 f32", (), "h10", gl.BadCase, "did you mean 'h100'"),
        ("f16 f16 f32", (3, 1), "h100", gl.BadExtent, "each matrix of c"),
    ],
)
def test_it_refuses_what_no_unit_does(formats, c, unit, error, said):
    pairs = zip(((1, 2), (2, 1), c), formats.split(), strict=True)
    with pytest.raises(error, match=said):
        gl.mma(*(gl.tensor(np.ones(shape), name) for shape, name in pairs), unit=unit)


def test_explain_shows_what_is_cut_off():
    a, b = gl.tensor([[1024, 0.75, -1024]], "f16"), gl.tensor([[4096], [1], [4096]], "f16")
    told = gl.explain(lambda a, b, c: gl.mma(a, b, c, unit="v100"), a, b, gl.tensor(0, "f32"))
    assert "the largest exponent is 22" in str(told)
    assert "0.75 -> 0.5, which loses 0.25" in str(told)
    assert "which loses 0.25" in told.html()


def test_a_backend_may_offer_it():
    def offering(mma):
        return gl.check(gl.Adapter("mine", dtypes=["float32"], ops={"mma": mma}), ops=["mma"])

    assert offering(lambda *xs, unit: gl.mma(*map(gl.tensor, xs), unit=unit).numpy()).passed
    assert "violation  mma.value" in str(offering(lambda a, b, c, unit: tf32(a) @ tf32(b) + c))
