"""A default check finds the edges that libraries get wrong, told only the op and the format."""

from math import inf

import pytest
import torch

import gradlaw as gl

pytestmark = pytest.mark.slow


def known_as(library, op, dtype, fail_fast=True):
    report = gl.check(gl.adapter(library), ops=op, dtypes=dtype, fail_fast=fail_fast)
    findings = report.to_json()["findings"]
    return {":".join(name.split(":")[:2]) for finding in findings for name in finding["known_as"]}


def test_a_float16_length_overflows_in_jax():
    found = known_as("jax", "norm_along", "float16", fail_fast=False)  # it underflows too
    assert "norm_along.float16.forward:infinity" in found


def test_the_gradient_of_logaddexp_is_nan_in_torch():
    assert "logaddexp.float32.backward:nan" in known_as("torch", "logaddexp", "float32")


def test_a_gelu_of_nan_at_infinity_is_found_on_the_processors_where_torch_has_it():
    is_nan = bool(torch.nn.functional.gelu(torch.tensor([inf, inf])).isnan().any())
    assert ("gelu.float32.forward:nan" in known_as("torch", "gelu", "float32")) == is_nan
