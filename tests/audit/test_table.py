"""Each row of the table: torch passes it, and a spoilt result does not."""

import pytest
import torch

import gradlaw as gl
from gradlaw.audit import job
from gradlaw.audit.library import Library
from gradlaw.formulas.aten import table
from gradlaw.spec.families import FORWARD_OPS
from zoo.overrides import Overriding

F, aten = torch.nn.functional, torch.ops.aten
pytestmark = pytest.mark.slow

# x is [2, 4, 6, 6], m is [6, 6] and v is [6]; p is x between 0 and 1; i holds indices below 4.
CALLS = """
x + m; x.sub(v, alpha=0.3); 2 - x; x * 0.1; x / (p + 1); 3 / (p + 1); x.div(0.7, rounding_mode="floor")
x.div(0.7, rounding_mode="trunc"); x % 0.7; x.fmod(0.7); p ** x; x ** 3; -x; x.abs(); x.sign(); x.frac()
x.lerp(p, 0.1); x.lerp(p, 0.99); x.lerp(m, p); x.addcmul(p, m, value=0.3); x.addcdiv(m, p + 1, value=2)
(x * 3).floor(); (x * 3).ceil(); (x * 3).trunc(); (x * 3).round(); x.hypot(m); x.logaddexp(m); x.xlogy(p)
p.sqrt(); p.rsqrt(); x.exp(); x.exp2(); x.expm1(); p.log(); p.log2(); p.log10(); p.log1p(); x.sin(); x.cos()
p.tan(); x.sinh(); x.cosh(); x.tanh(); x.asinh(); (p + 2).acosh(); p.atanh(); x.erf(); x.erfc(); x.sigmoid()
p.logit(); x.deg2rad(); x.rad2deg(); torch.special.xlog1py(x, p); x.fmax(m); x.fmin(m); x.nan_to_num()
x > m; x <= 0.1; x == x; x != m; x < 0; x >= v; (x > 0) & (m > 0); (x > 0) | (m > 0); (x > 0) ^ (m > 0); ~(x > 0)
x.logical_and(m > 0); x.logical_or(m > 0); x.logical_xor(m > 0); x.logical_not(); x.isnan(); x.isinf(); x.isposinf()
x.isneginf(); x.where(x > 0, m); x.masked_fill(m > 0, -1e9); x.maximum(m); x.minimum(m); x.clamp(-0.3, 0.6)
x.clamp_max(0.2); x.clamp_min(m); torch.bucketize(x, v.sort().values); torch.searchsorted(m.sort().values, m)
x.relu(); F.silu(x); F.gelu(x); F.gelu(x, approximate="tanh"); F.leaky_relu(x); F.softplus(x, 2, 3); F.elu(x)
F.celu(x, 2); F.selu(x); F.mish(x); F.hardsigmoid(x * 3); F.hardswish(x * 3); F.hardtanh(x); F.threshold(x, 0.1, 7)
F.glu(x); F.prelu(x, v[:4]); F.logsigmoid(x); F.hardshrink(x); F.softshrink(x)
i + 3; i * i; -i; (i - 2).abs(); i // 3; (i - 2) % 3; i ** 2; i & 1; i | 4; i ^ 3; ~i; i << 2; (i - 2) >> 1; i.bitwise_left_shift(i); i.byte() << 7; i.sum(); i.cumsum(0); i.amax()
i.clamp(1, 2); i.maximum(i.flip(0)); i / 2; i.byte() * 100; torch.isin(i, i[:2]); i.bool().any(); i.bool().all(0)
x.view(8, -1); x.transpose(1, 3).reshape(-1); m.t(); x.permute(3, 0, 2, 1); x[:1].squeeze(); x.unsqueeze(2); v.expand(3, 6)
x[:, 1::2, -4:]; x[1]; x.narrow_copy(1, -3, 2); x.split(3, 1); x.split([1, 5], 3); x.unbind(); m.diagonal(1); v.diag_embed(1)
x.unfold(2, 3, 2); x.slice_scatter(p[:, :2], 1, 1, 3); x.select_scatter(p[0], 0, 1); m.diagonal_scatter(v); m.as_strided((3, 3), (2, 7), 1)
torch.cat([x, p], 2); torch.stack([m, m * 2], 1); m.repeat(2, 1, 2); x.roll((1, -2), (1, 3)); m.rot90(); x.flip(1, 3); x.tril(1); x.triu()
F.pad(x, (1, -2, 0, 3), value=2); F.pad(x, (1, 2, 3, 0), "reflect"); F.pad(x[0], (2, 1), "replicate"); F.pixel_shuffle(x, 2)
F.pixel_unshuffle(x, 3); F.channel_shuffle(x, 2); x.double(); (x * 9).long(); x.clone().copy_(m); x.clone().fill_(0.1); x.clone().zero_()
torch.zeros(3); x.new_ones(2, 2); torch.full_like(x, 0.3); torch.full((2,), 7); torch.arange(2, 11, 3); torch.arange(0, 1, 0.1)
torch.linspace(-1, 2, 7); torch.eye(3, 4); torch.scalar_tensor(0.3)
F.embedding(i, m, padding_idx=1); F.embedding(i, m, scale_grad_by_freq=True); x[:, i]; x[i % 2, :, i]; x[x > 0]; x.index_select(1, i)
x.index_put((i % 2, i), p[0, 0], accumulate=True); m.index_add(0, i, m[:5], alpha=2); m.index_copy(0, i[:3], m[3:]); m.index_fill(1, i, 2)
m.gather(1, i.expand(6, 5)); m.scatter(1, i[:3].expand(6, 3), m[:, :3]); m.scatter_add(1, i.expand(6, 5), m[:, 1:]); m.take(i)
m.scatter_reduce(1, i.expand(6, 5), m[:, 1:], "mean"); x.masked_select(m > 0); m.masked_scatter(m > 0, x); (m > 0).nonzero(); v[:5].repeat_interleave(i)
x.sum(); x.sum((0, 2)); x.mean(1, keepdim=True); x.mean((2, 3)); x.nansum(1); p.prod(3); x.cumsum(2); x.norm(); x.norm(1, 1); x.norm(3, (0, 1))
x.var(1); x.std((2, 3)); torch.var_mean(x, 0); torch.std_mean(x, 3); x.logsumexp(1); x.amax((1, 2)); x.min(); x.max(1); x.min(2); x.aminmax(dim=1)
x.argmax(); x.argmin(1); x.topk(3); x.topk(2, 1, False, False); x.sort(1); x.sort(dim=2, descending=True, stable=True); m.trace(); x.dist(p)
x.relu().count_nonzero(); i.float().histc(4, 0, 4); torch.cdist(m.detach(), m.detach() * 2, 1)
m @ m; x[0] @ p[0]; m @ v; v @ v; F.linear(m, m, v); m.addmm(m, m, beta=0.5, alpha=2); x[0].baddbmm(x[1], p[0]); v.addmv(m, v); m.addr(v, v)
F.conv2d(x, w, v[:2], 2, 1); F.conv2d(x, w.reshape(8, 1, 3, 3), groups=4); F.conv2d(x, w, None, (1, 2), (2, 0)); F.conv2d(x, w, padding=(0, 1))
F.conv1d(x[0], m[..., None], v, 2); F.conv3d(x[None], w[None]); F.conv_transpose2d(x[:, :2], w, v[:4], 2, 1, 1); F.conv_transpose1d(x[0], m[..., None])
F.unfold(x, 3, 1, 1, 2); F.max_pool2d(x, 3, 2, 1); F.max_pool2d(x, (2, 3), 2, ceil_mode=True); F.max_pool3d(x, 2); F.adaptive_max_pool2d(x, (4, 5))
F.avg_pool2d(x, 2); F.avg_pool2d(x, 3, 2, 1, True, False); F.avg_pool3d(x.float(), 2, divisor_override=3); F.adaptive_avg_pool2d(x, (4, 5))
F.interpolate(x, (9, 4)); F.interpolate(x, (9, 4), mode="nearest-exact"); F.interpolate(x, scale_factor=1.7, mode="bilinear")
F.interpolate(x, (9, 4), mode="bicubic"); F.interpolate(x[0], 11, mode="linear", align_corners=True)
F.layer_norm(x, (6, 6), m, m); F.group_norm(x, 2, v[:4], v[2:]); F.batch_norm(x, None, None, v[:4], v[2:], True); torch._weight_norm(m, v[:, None])
F.batch_norm(x, *p.detach()[0, :2, 0, :4].clone(), v[:4], v[2:], True, 0.997); F.batch_norm(x, *p.detach()[0, :2, 0, :4].clone(), v[:4], v[2:])
x.softmax(1); x.log_softmax(-1); aten._safe_softmax(x, 2); F.scaled_dot_product_attention(x, p[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)
F.scaled_dot_product_attention(x, p, x, m.detach() > -1); F.nll_loss(m[:5], i, p.detach()[0, 0, 0], 1, 3); F.cross_entropy(x, i[1].expand(2, 6, 6))
F.mse_loss(x, p); F.huber_loss(x, p, "sum"); F.smooth_l1_loss(x, p, beta=0.5); F.binary_cross_entropy(p, p.detach().flip(0))
F.binary_cross_entropy_with_logits(x, p.detach(), pos_weight=p.detach()[0, 0, 0]); torch._foreach_add([x, m], [p, m], alpha=2); torch._foreach_norm([x, m])
torch._foreach_maximum([x], [p]); torch.add(x.detach(), 1, out=torch.empty(0, dtype=x.dtype)); m.clone().t_()
"""  # noqa: E501
EXPRESSIONS = [x.strip() for line in CALLS.strip().split("\n") for x in line.split(";")]


def operands(dtype):
    dice = torch.Generator().manual_seed(0)
    shapes = {"x": (2, 4, 6, 6), "m": (6, 6), "v": (6,), "w": (2, 4, 3, 3)}
    floats = {name: torch.randn(shape, generator=dice) for name, shape in shapes.items()}
    floats["p"] = torch.rand(shapes["x"], generator=dice) * 0.9 + 0.05
    named = {name: x.to(dtype).requires_grad_() for name, x in floats.items()}
    return named | {"i": torch.tensor([3, 0, 1, 3, 2]), "torch": torch, "F": F, "aten": aten}


def tensors_in(given):
    return [given] if torch.is_tensor(given) else [x for x in given or () if torch.is_tensor(x)]


def run(expression, named):
    for y in tensors_in(eval(expression, named)):
        if y.requires_grad:
            y.backward(torch.arange(y.numel()).reshape(y.shape).cos(), retain_graph=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_torch_passes_every_row(dtype):
    with gl.audit() as audit:
        for expression in EXPRESSIONS:
            if dtype is not torch.bfloat16 or "cdist" not in expression:
                run(expression, operands(dtype))
    document = audit.to_json()
    assert not document["unsupported"] | document["inconclusive"], audit
    # That kernel multiplies by the float32 nearest to a sixth.
    known = ["aten.hardsigmoid_backward.default"] * (dtype is torch.float64)
    assert [x["op"] for x in document["findings"]] == known, audit


class Spoiling(Overriding):
    """Changes the last element of one result of each op's first call."""

    def __init__(self):
        super().__init__(None, None)
        self.met, self.spoilt = set(), None

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        returned = func(*args, **kwargs or {})
        results = (
            [x for x in tensors_in(returned) if x.numel()]
            if not isinstance(returned, int | float)
            else []
        )
        is_open = torch.Tag.nondeterministic_seeded in func.tags or "empty" in str(func)
        if self.spoilt or func in self.met or not results or is_open or func.is_view:
            return returned
        self.met.add(func)
        self.spoilt, last = str(func), (-1,) * results[0].dim()
        y = results[0]
        y[last] = (
            ~y[last]
            if y.dtype is torch.bool
            else y[last] + (1 + y.abs().max()) / 100
            if y.is_floating_point()
            else y[last] + 1
        )
        return returned


def test_every_row_rejects_a_spoilt_result(monkeypatch):
    probed = Library("torch", None, lambda work: work())
    probed.learns(FORWARD_OPS, [gl.float32])
    monkeypatch.setattr(job, "Library", lambda *_: probed)  # or each audit would probe anew
    monkeypatch.setattr(job, "shown_small", lambda *_: None)
    spoiling, missed = Spoiling(), []
    for expression in EXPRESSIONS:
        while True:
            named, spoiling.spoilt = operands(torch.float32), None
            with spoiling, gl.audit(fail_fast=True) as audit:
                run(expression, named)
            if not spoiling.spoilt:
                break
            if spoiling.spoilt not in [x["op"] for x in audit.to_json()["findings"]]:
                missed.append((expression, spoiling.spoilt))
    assert not missed and len(spoiling.met) > 230


def test_every_name_in_the_table_is_an_op_of_torch():
    names = {key.partition(".")[0] for key in table._ENTRIES}
    assert not {name for name in names if not hasattr(aten, name)}


@pytest.mark.parametrize(
    ("op", "draw", "spoil"),
    [
        ("aten.rand.default", lambda: torch.rand(9), lambda y: y + 1),
        ("aten.randn.default", lambda: torch.randn(9), lambda y: y / 0),
        ("aten.randint.low", lambda: torch.randint(3, 7, (99,)), lambda y: y + 1),
        ("aten.randperm.default", lambda: torch.randperm(9), lambda y: y.clamp(min=1)),
        ("aten.bernoulli.default", lambda: torch.ones(9).bernoulli(), lambda y: y * 0),
        ("aten.multinomial.default", lambda: torch.eye(4).multinomial(1), lambda y: y * 0),
        ("aten.empty.memory_format", lambda: torch.empty(3), lambda y: y[:2]),
        (
            "aten.native_dropout.default",
            lambda: aten.native_dropout(torch.ones(99), 0.5, True),
            lambda y: (y[0] / 2, y[1]),
        ),
    ],
)
def test_an_open_result_is_held_to_its_range_and_shape(op, draw, spoil):
    with gl.audit() as right:
        draw()
    last = right.to_json()["results"][-1]
    assert (last["op"], last["verdict"]) == (op, "allowed") and "only" in last["reason"]
    with (
        Overriding(op, lambda kernel, *args, **named: spoil(kernel(*args, **named))),
        gl.audit() as wrong,
    ):
        draw()
    assert [x["op"] for x in wrong.to_json()["findings"]] == [op]
