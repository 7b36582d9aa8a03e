"""The storage formats and the block formats, against ml_dtypes, gfloat and torchao."""

import json
from importlib.resources import files
from pathlib import Path

import gfloat
import ml_dtypes
import numpy as np
import pytest
import torch
from gfloat import formats as gfloat_formats
from jsonschema import validate
from safetensors.torch import save_file

import gradlaw as gl
from commands import gradlaw
from gradlaw.files.cases import read_case
from gradlaw.spec.cases import Case, Outputs, as_expectation
from gradlaw.spec.formats import STORAGE_FORMATS
from gradlaw.spec.ops import SCALE_ROUNDINGS, SCHEMES
from gradlaw.spec.program import Program, Step
from gradlaw.spec.words import Words
from gradlaw.testing import assert_same_words

MX = [name for name, scheme in SCHEMES.items() if scheme.is_mx]
EVERY_BFLOAT16 = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)


def blocks(rows, lowest=-100, highest=100):
    """Few bits, so that ties are common."""
    dice = np.random.default_rng(0)
    x = dice.normal(size=(rows, 64)) * 2.0 ** dice.integers(-6, 1, (rows, 64))
    x[::2] = x[::2].astype(ml_dtypes.bfloat16)
    return (x * 2.0 ** dice.integers(lowest, highest, (rows, 1))).astype(np.float32)


@pytest.mark.parametrize("name", STORAGE_FORMATS)
def test_a_cast_agrees_with_ml_dtypes(name, on):
    x = EVERY_BFLOAT16[~np.isnan(EVERY_BFLOAT16)][:: 1 if on == "fast" else 7]
    x = np.concatenate([x, np.nextafter(x[::5], np.float32(0))])
    theirs = x.astype(getattr(ml_dtypes, name))
    ours = gl.cast(gl.tensor(x, on=on), dtype=name)
    is_compared = (np.abs(x) >= 2**-126) | (x == 0) | (name != "float8_e8m0fnu")
    assert (np.array(ours.words) == theirs.view(np.uint8))[is_compared].all()
    back = gl.cast(gl.tensor(theirs, on=on), dtype="float64").numpy()
    assert np.array_equal(back, theirs.astype(np.float64), equal_nan=True)


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz"])
def test_amds_formats_compute_as_ml_dtypes_does(name):
    words = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))
    a, b = words[:, None], words[None]
    with np.errstate(all="ignore"):
        assert_same_words(gl.tensor(a) * gl.tensor(b), a * b)
        assert_same_words(gl.tensor(a) - gl.tensor(b), a - b)
    assert (-gl.tensor(0, name)).words == (0,)
    with pytest.raises(AssertionError, match="NaN"):
        assert_same_words(gl.tensor([0], name), words[128:129])


def test_what_is_no_word_is_refused():
    with pytest.raises(gl.BadCase, match="must be unpacked"):
        gl.tensor(np.array([0x21], np.uint8).view(ml_dtypes.float4_e2m1fn))
    with pytest.raises(gl.FormatMismatch, match="does not hold nan"):
        gl.tensor([float("nan")], "float6_e2m3fn")


@pytest.mark.parametrize("name", STORAGE_FORMATS)
def test_an_expected_reply_leaves_only_a_nan_open(name):
    dtype = STORAGE_FORMATS[name]
    words = Words.pack(dtype, (3,), [0, dtype.one, dtype.nan])
    expected = as_expectation(Outputs({"y": words}))
    assert expected.any_nan == ({"y": {2}} if dtype.has_nan else {})
    case = Case(Program({"y": words}, (), ("y",)), expect=expected)
    assert read_case(case.to_json()).expect == expected


@pytest.mark.parametrize(
    ("name", "literal"),
    [
        *(("float8_e8m0fnu", x) for x in (0, -1, 1e60)),
        *(("float4_e2m1fn", x) for x in (100, -6.5, np.inf, np.nan)),
        ("float8_e4m3fnuz", 1000),
    ],
)
def test_a_literal_outside_a_storage_format_is_refused(name, literal, on):
    x = gl.tensor([4], name, on=on)
    with pytest.raises(gl.FormatMismatch, match="does not hold"):
        gl.greater(x, literal)
    step = Step("y", "greater", ("x", float(literal)))
    program = Program({"x": Words.pack(x.dtype, x.shape, x.words)}, (step,), ("y",))
    assert isinstance(program.refusal(), gl.FormatMismatch)
    assert (x > 1.1).tolist() == (x < 6).tolist() == [True]


@pytest.mark.parametrize("rounding", SCALE_ROUNDINGS)
def test_a_scale_is_held_in_range_after_it_is_doubled(rounding, on):
    x = gl.tensor([[1.9 * 2.0**-140], [1.9 * 2.0**200]], on=on)
    assert gl.quantize_blocks(x, "mxfp4_e2m1", scale_rounding=rounding)[1].words == (0, 254)


@pytest.mark.parametrize("scheme", MX)
def test_the_mx_formats_agree_with_gfloat_word_for_word(scheme, on):
    x = np.concatenate([blocks(24 if on == "fast" else 4, -145, 125), np.zeros((2, 64), "f4")])
    x[-1, 3], x[-1, 40], x[-1, 41], x[-2, 5] = np.inf, -np.inf, 3e38, -0.0
    theirs = getattr(gfloat_formats, f"format_info_{scheme}")
    elements, scales = gl.quantize_blocks(gl.tensor(x, on=on), scheme=scheme)
    values = gl.dequantize_blocks(elements, scales, dtype=gl.float64).numpy().reshape(-1, 32)
    for at, block in enumerate(x.astype(np.float64).reshape(-1, 32)):
        scale = gfloat.compute_scale_amax(theirs.etype.emax, block)
        words = list(gfloat.encode_block(theirs, scale, block / scale))
        assert [scales.words[at], *elements.words[32 * at : 32 * at + 32]] == words
        assert values[at].tolist() == list(gfloat.decode_block(theirs, words))


def by_torchao(x, scheme, rounding="floor"):
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    kinds = {"mxfp8_e4m3": torch.float8_e4m3fn, "mxfp8_e5m2": torch.float8_e5m2}
    kinds |= {"mxfp4_e2m1": torch.float4_e2m1fn_x2}
    kind = kinds.get(scheme, scheme.removeprefix("mx"))
    scales, elements = to_mx(
        torch.from_numpy(x.astype("f4")), kind, 32, ScaleCalculationMode(rounding)
    )
    words = elements.view(torch.uint8).numpy()
    if scheme == "mxfp4_e2m1":
        words = np.stack([words & 15, words >> 4], -1).reshape(x.shape)
    return words.view(SCHEMES[scheme].elements.name), scales.view(torch.uint8).numpy().view(
        "float8_e8m0fnu"
    )


@pytest.mark.parametrize("rounding", SCALE_ROUNDINGS)
@pytest.mark.parametrize("scheme", MX)
def test_the_mx_formats_agree_with_torchao(scheme, rounding):
    x = blocks(500, -90, 120)
    ours = gl.quantize_blocks(gl.tensor(x), scheme, scale_rounding=rounding)
    assert_same_words(ours, by_torchao(x, scheme, rounding))


def test_nvfp4_has_torchaos_scales_and_elements_away_from_ties():
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

    x = torch.from_numpy(blocks(200, -20, 0)[1::2].copy())
    overall = per_tensor_amax_to_scale(x.abs().max())
    scales, packed = (each.view(torch.uint8).numpy() for each in nvfp4_quantize(x, 16, overall))
    elements = np.stack([packed & 15, packed >> 4], -1).ravel()
    ours = gl.quantize_blocks(gl.tensor(x), scheme="nvfp4")
    assert [x.words for x in ours[:2]] == [tuple(elements), tuple(scales.ravel())]
    assert ours[2].tolist() == overall.item()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_special_blocks_leave_the_others_alone(scheme, on):
    length = SCHEMES[scheme].length
    x = np.ones(3 * length + 3, np.float32)
    x[1], x[length : 2 * length] = np.nan, -0.0
    y = gl.dequantize_blocks(*gl.quantize_blocks(gl.tensor(x, on=on), scheme)).numpy()
    assert np.isnan(y[:length]).all() and np.abs(y[2 * length :] - 1).max() < 1e-6
    assert y[length : 2 * length].tobytes() == x[length : 2 * length].tobytes()


@pytest.mark.parametrize("scheme", ["mxfp4_e2m1", "nvfp4"])
@pytest.mark.parametrize("shape", [(0,), (2, 0), (0, 40)])
def test_an_empty_tensor_has_no_block(scheme, shape, on):
    parts = gl.quantize_blocks(gl.tensor(np.ones(shape), on=on), scheme)
    assert gl.dequantize_blocks(*parts).shape == shape


def test_mistakes_are_named():
    x = gl.tensor(np.ones(40, np.float32))
    elements, scales = gl.quantize_blocks(x, "mxfp4_e2m1")
    for mistake, error, said in [
        (lambda: gl.quantize_blocks(x, "mxfp4e2m1"), gl.BadCase, "did you mean 'mxfp4_e2m1'"),
        (lambda: gl.quantize_blocks(gl.sum(x), "nvfp4"), gl.BadRank, "last axis"),
        (lambda: gl.quantize_blocks(x, "nvfp4", scale_rounding="ceil"), gl.BadCase, "nearest"),
        (lambda: gl.dequantize_blocks(scales, elements), gl.FormatMismatch, "no scheme"),
        (
            lambda: gl.dequantize_blocks(elements, gl.narrow(scales, 0, 0, 1)),
            gl.BadExtent,
            "scales",
        ),
        (lambda: gl.dequantize_blocks(elements, scales, gl.sum(x)), gl.FormatMismatch, "nvfp4"),
    ]:
        with pytest.raises(error, match=said):
            mistake()


def quantiser(rounding, spoil=lambda parts: parts):
    def kernel(x, scheme):
        return spoil(
            [x.numpy() for x in gl.quantize_blocks(gl.tensor(x), scheme, scale_rounding=rounding)]
        )

    formats = ["float32", "float4_e2m1fn", "float8_e8m0fnu"]
    return gl.Adapter("quantiser", dtypes=formats, ops={"quantize_blocks": kernel})


@pytest.mark.parametrize("rounding", SCALE_ROUNDINGS[1:])
def test_the_rounding_of_the_scale_is_a_convention(rounding):
    report = gl.check(quantiser(rounding), ops=["quantize_blocks"])
    assert report.passed and f"scale_rounding = {rounding}" in str(report)
    assert not gl.check(quantiser(rounding), ops=["quantize_blocks"], profile="spec").passed


def test_a_quantiser_alone_passes_and_the_report_names_the_other_schemes():
    report = gl.check(quantiser("floor"), budget="quick")
    assert report.passed, report
    assert set(report.to_json()["not_reached"]["block schemes"]) == set(SCHEMES) - {"mxfp4_e2m1"}


def test_a_quantiser_that_loses_a_sign_is_a_violation():
    backend = quantiser("floor", lambda parts: (parts[0] + np.zeros((), parts[0].dtype), parts[1]))
    assert "violation  blocks.quantize" in str(gl.check(backend, ops=["quantize_blocks"]))


def test_a_wrong_dequantiser_is_a_violation():
    def kernel(elements, scales, dtype):
        steps = np.repeat(scales.astype(np.float64), 32, -1)[..., : elements.shape[-1]]
        return (elements.astype(np.float64) * np.maximum(steps, 2.0**-126)).astype(dtype)

    formats = ["float32", "float4_e2m1fn", "float8_e8m0fnu"]
    backend = gl.Adapter("dequantiser", dtypes=formats, ops={"dequantize_blocks": kernel})
    report = gl.check(backend, ops=["dequantize_blocks"], budget="deep", fail_fast=True)
    assert "violation  blocks.dequantize" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("name", STORAGE_FORMATS)
def test_a_cast_by_way_of_float32_is_a_convention_in_a_storage_format_too(name):
    def cast(x, dtype):
        return gl.cast(
            gl.cast(gl.tensor(x), gl.float32) if str(dtype) == name else gl.tensor(x), dtype
        ).numpy()

    backend = gl.Adapter("b", dtypes=["float64", name], ops={"cast": cast})
    report = gl.check(backend, laws="cast.storage", dtypes="float64")
    assert report.passed, report
    assert report.to_json()["profile"]["conventions"] == {
        "cast_rounding": {"cast": {name: "twice"}}
    }


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check fast", "lock fast -o x.lock", "sweep neg"])
def test_a_storage_format_is_none_to_compute_in(command):
    ended = gradlaw(*command.split(), "--dtype", "float4_e2m1fn")
    assert ended.returncode == 2 and "sweep cast --into float4_e2m1fn" in ended.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", STORAGE_FORMATS)
def test_a_sweep_into_a_storage_format_finds_one_wrong_word(name):
    Path("wrong.py").write_text(
        f"""
import numpy as np, gradlaw as gl
def cast(x, dtype):
    return gl.cast(gl.tensor(np.where(x == 1, x * 2, x)), dtype).numpy()
backend = gl.Adapter("b", dtypes=["float16", "{name}"], ops={{"cast": cast}})
"""
    )
    options = ["--dtype", "float16", "--into", name, "--profile", "spec", "--json", "-"]
    report = json.loads(
        gradlaw("sweep", "cast", "--backend", "py:wrong.py:backend", *options).stdout
    )
    assert (report["verdict"], report["counts"]["violation"]) == ("violation", 1)
    validate(report, json.loads((files("gradlaw") / "schemas/sweep.schema.json").read_text()))


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"])
def test_diff_reads_a_storage_format_as_numbers(name):
    for path, number in (("a.safetensors", 1), ("b.safetensors", 2)):
        save_file({"x": torch.full((3,), number).to(getattr(torch, name))}, path)
    told = gradlaw("diff", "a.safetensors", "b.safetensors").stdout
    assert f"{name}[3]: 3 of 3" in told and "B         2.0" in told
