import os
from functools import partial

import pytest
import torch
from kernels import EPS, RMSNorm, swiglu

from gradlaw.testing import check_function

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
# The interpreter's bfloat16 is wrong.
formats = pytest.mark.parametrize("dtype", [torch.float32, torch.float16])


def plain_rms_norm(x, weight):
    h = x.float()
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


def plain_swiglu(a, b):
    return torch.nn.functional.silu(a) * b


@formats
def test_rms_norm(dtype):
    x = torch.randn(8, 4099, dtype=dtype, device=DEVICE, requires_grad=True)
    weight = torch.randn(4099, dtype=dtype, device=DEVICE, requires_grad=True)
    check_function(RMSNorm, reference=plain_rms_norm, args=(x, weight), budget="quick")


@formats
def test_swiglu_and_a_bug_that_assert_close_passes(dtype):
    a, b = torch.randn(2, 8, 4099, dtype=dtype, device=DEVICE)
    check_function(swiglu, reference=plain_swiglu, args=(a, b))
    wrong = partial(swiglu, has_a_bug=True)
    torch.testing.assert_close(wrong(a, b), plain_swiglu(a, b), rtol=1e-2, atol=1e-2)
    with pytest.raises(AssertionError, match="violation"):
        check_function(wrong, reference=plain_swiglu, args=(a, b))
