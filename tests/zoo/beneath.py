"""Faults planted beneath an audit: each in one op, and in one module of a model alone."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

F = torch.nn.functional
NARROW = torch.bfloat16


class Fault(NamedTuple):
    model: str
    module: str
    """For a fault of the optimizer, the parameter."""
    phase: str
    op: str
    kernel: Callable
    """It is given the right kernel, and then the op's arguments."""
    dtype: torch.dtype = torch.float32
    is_by_address: bool = False
    """Whether it strikes where an operand is the module's weight, and not while the module runs."""
    optimizer: dict | None = None


class Planted(TorchDispatchMode):
    def __init__(self, fault, training):
        super().__init__()
        self.fault, self.training, self.is_inside, self.strikes = fault, training, False, 0
        if fault.phase == "optimizer" or fault.is_by_address:
            return
        module = training.model.get_submodule(fault.module)
        if fault.phase == "forward":
            module.register_forward_pre_hook(lambda *_: setattr(self, "is_inside", True))
            module.register_forward_hook(lambda *_: setattr(self, "is_inside", False))
        else:
            module.register_forward_hook(self._watch, with_kwargs=True)

    def _watch(self, module, given, named, result):
        """Marks each node between a module's result and its operands."""
        ends = {x.grad_fn for x in (*given, *named.values()) if torch.is_tensor(x)}
        nodes = [(result[0] if isinstance(result, tuple) else result).grad_fn]
        while nodes:
            if (node := nodes.pop()) is not None and node not in ends:
                ends.add(node)
                node.register_prehook(lambda *_: setattr(self, "is_inside", True))
                node.register_hook(lambda *_: setattr(self, "is_inside", False))
                nodes += [each for each, _ in node.next_functions]

    def marked(self):
        """The addresses at which it strikes."""
        fault, model = self.fault, self.training.model
        if fault.phase != "optimizer":
            return {model.get_submodule(fault.module).weight.data_ptr()}
        parameter = model.get_parameter(fault.module)
        state = self.training.optimizer.state.get(parameter, {}).values()
        return {x.data_ptr() for x in (parameter, parameter.grad, *state) if x is not None}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        fault, kwargs = self.fault, kwargs or {}
        if str(func) != fault.op:
            return func(*args, **kwargs)
        if fault.phase != "optimizer" and not fault.is_by_address:
            self.strikes += self.is_inside
            return fault.kernel(func, *args, **kwargs) if self.is_inside else func(*args, **kwargs)
        if isinstance(args[0], list):  # each place in the lists on its own
            found = [self._one_place(func, at, args, kwargs) for at in range(len(args[0]))]
            return found[0] and [x for (x,) in found]
        is_struck = any(torch.is_tensor(x) and x.data_ptr() in self.marked() for x in args)
        self.strikes += is_struck
        return fault.kernel(func, *args, **kwargs) if is_struck else func(*args, **kwargs)

    def _one_place(self, func, at, args, kwargs):
        own = [x[at : at + 1] if isinstance(x, list) else x for x in args]
        is_struck = own[0][0].data_ptr() in self.marked()
        self.strikes += is_struck
        return self.fault.kernel(func, *own, **kwargs) if is_struck else func(*own, **kwargs)


def _shortened(x, bits):
    dropped = 24 - bits
    return ((x.view(torch.int32) + (1 << dropped - 1)) >> dropped << dropped).view(x.dtype)


def on_operands_of(bits):
    return lambda right, *args: right(*args[:-2], *(_shortened(x, bits) for x in args[-2:]))


def convolved_in_tf32(right, x, weight, *rest):
    return right(_shortened(x, 11), _shortened(weight, 11), *rest)


def changing(change, position=None):
    """`change` alters one result in place."""

    def kernel(right, *args, **kwargs):
        returned = right(*args, **kwargs)
        result = returned if position is None else returned[position]
        if result is not None:
            change(result)
        return returned

    return kernel


def scaled(factor, position=None):
    return changing(lambda y: y.copy_(y.float() * factor), position)


def off_at(*index, position=None, by=1e-3):
    def change(y):
        y[index[: y.dim()]] += by * y.abs().max()

    return changing(change, position)


def without_the_last_term(right, a, b):
    return right(a[..., :-1], b[..., :-1, :])


def by_a_rational(right, x):
    return (x * (27 + x * x) / (27 + 9 * x * x)).clamp(-1, 1)


def with_eps_outside_the_root(right, x, shape, weight, bias, eps):
    _, mean, reciprocal = right(x, shape, weight, bias, eps)
    y = (x - mean) / (x.std(-1, correction=0, keepdim=True) + eps) * weight + bias
    return y, mean, reciprocal


def with_a_biased_running_variance(right, x, weight, bias, mean, variance, trains, momentum, eps):
    biased = (1 - momentum) * variance + momentum * x.var((0, 2, 3), correction=0)
    returned = right(x, weight, bias, mean, variance, trains, momentum, eps)
    variance.copy_(biased)
    return returned


def with_the_running_mean_left_alone(right, x, weight, bias, mean, *rest):
    return right(x, weight, bias, mean.clone(), *rest)


def as_if_dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride())


def with_the_last_index_winning(right, g, indices, rows, *rest):
    return g.new_zeros(rows, g.shape[-1]).index_copy_(0, indices.flatten(), g.flatten(0, -2))


def seeing_one_key_too_many(right, q, k, v, *rest, **named):
    seen = torch.ones(q.shape[-2], k.shape[-2]).tril(1)
    return right(q, k, v, attn_mask=seen.log().to(q.dtype), scale=named["scale"])


def without_the_mean_of_the_cotangent(right, g, x, shape, mean, reciprocal, weight, *rest):
    dx, *others = right(g, x, shape, mean, reciprocal, weight, *rest)
    return dx + (g * weight).mean(-1, keepdim=True) * reciprocal, *others


def to_the_next_pixel(right, *args):
    values, places = right(*args)
    return values, (places - 1).clamp(min=0)


def truncating(right, x, a, b, value=1):
    exact = x.float() + value * a.float() / b.float()
    return x.copy_((exact.view(torch.int32) >> 16 << 16).view(torch.float32))


def using_its_operand_as_scratch(right, x):
    y = right(x)
    x[-1, -1, -1] = 0
    return y


def skipping_the_tail(right, x, *args, **kwargs):
    last = x.flatten()[-1].clone()
    right(x, *args, **kwargs).view(-1)[-1] = last
    return x


def _aten(name):
    return f"aten.{name}" if "." in name else f"aten.{name}.default"


def _faults(model, phase, table):
    return {
        name: Fault(model, module, phase, _aten(op), kernel, **(rest[0] if rest else {}))
        for name, (module, op, kernel, *rest) in table.items()
    }


_AT_ITS_WEIGHT, _IN_16_BITS = {"is_by_address": True}, {"dtype": NARROW}
_OVER_LISTS, _FUSED = {"optimizer": {"foreach": True}}, {"optimizer": {"fused": True}}
_FLASH = "_scaled_dot_product_flash_attention_for_cpu"
_BLOCK, _LAYER, _STAGE = "transformer.h.1", "model.layers.1", "resnet.encoder.stages.1.layers.0"
_CONVOLUTION, _NORM = f"{_STAGE}.layer.1.convolution", f"{_STAGE}.layer.1.normalization"
_GELU, _WEIGHT = (
    "bert.encoder.layer.1.intermediate.intermediate_act_fn",
    f"{_BLOCK}.mlp.c_fc.weight",
)

# fmt: off
# ruff: noqa: E501
FAULTS = _faults("gpt2", "forward", {
    "bfloat16 operands in one layer": (f"{_BLOCK}.mlp.c_proj", "addmm", on_operands_of(8), _AT_ITS_WEIGHT),
    "TF32 operands in one layer": (f"{_BLOCK}.mlp.c_proj", "addmm", on_operands_of(11), _AT_ITS_WEIGHT),
    "the last element of a product": (f"{_BLOCK}.mlp.c_fc", "addmm", off_at(-1, -1)),
    "one element inside a product": (f"{_BLOCK}.mlp.c_fc", "addmm", off_at(37, 101)),
    "one element of the last column, in 16 bits": (f"{_BLOCK}.mlp.c_fc", "addmm", off_at(37, -1, by=0.05), _IN_16_BITS),
    "a rational for tanh": (f"{_BLOCK}.mlp.act", "tanh", by_a_rational),
    "eps outside the root": (f"{_BLOCK}.ln_2", "native_layer_norm", with_eps_outside_the_root),
    "a wrong saved scale": (f"{_BLOCK}.ln_1", "native_layer_norm", scaled(1.001, 2)),
    "one weight of a softmax": (f"{_BLOCK}.attn", "_safe_softmax", off_at(1, 2, -1, 5)),
    "an operand used as scratch": (f"{_BLOCK}.mlp.act", "tanh", using_its_operand_as_scratch),
}) | _faults("gpt2", "backward", {
    "the last duplicate index wins": ("transformer.wte", "embedding_dense_backward", with_the_last_index_winning),
    "a missing term of a norm's gradient": (f"{_BLOCK}.ln_2", "native_layer_norm_backward", without_the_mean_of_the_cotangent),
    "1% in a norm's gradient": (f"{_BLOCK}.ln_2", "native_layer_norm_backward", scaled(1.01, 0), _IN_16_BITS),
    "1% in tanh's gradient": (f"{_BLOCK}.mlp.act", "tanh_backward", scaled(1.01), _IN_16_BITS),
    "1% in a product's gradient": (f"{_BLOCK}.mlp.c_fc", "mm", scaled(1.01), _IN_16_BITS),
    "a sum that drops its last term": (f"{_BLOCK}.attn.c_proj", "mm", without_the_last_term),
    "strides ignored in a gradient": (f"{_BLOCK}.mlp.c_fc", "mm", lambda right, a, b: right(a, as_if_dense(b))),
}) | _faults("gpt2", "optimizer", {
    "a skipped update": (_WEIGHT, "addcdiv_", lambda right, x, *args, **named: x),
    "a skipped update among many": (_WEIGHT, "_foreach_addcdiv_.ScalarList", lambda *_: None, _OVER_LISTS),
    "a skipped fused update": (_WEIGHT, "_fused_adamw_", lambda *args, **named: None, _FUSED),
    "an update that skips its tail": (_WEIGHT, "addcdiv_", skipping_the_tail),
    "an update that truncates": (_WEIGHT, "addcdiv_", truncating, _IN_16_BITS),
    "the wrong decay of a moment": (_WEIGHT, "lerp_.Scalar", lambda right, x, y, weight: right(x, y, weight * 1.001)),
    "a root to 12 bits": (_WEIGHT, "sqrt", lambda right, x: _shortened(right(x), 12)),
    "a gradient's norm 1% short": (_WEIGHT, "_foreach_norm.Scalar", scaled(0.99, 0)),
}) | _faults("llama", "forward", {
    "a causal mask off by one": (f"{_LAYER}.self_attn", _FLASH, seeing_one_key_too_many),
    "a wrong saved logsumexp": (f"{_LAYER}.self_attn", _FLASH, changing(lambda y: y.add_(1e-3), 1)),
    "strides ignored in a negation": (f"{_LAYER}.self_attn", "neg", lambda right, x: right(as_if_dense(x))),
    "a reciprocal root to 12 bits": (f"{_LAYER}.input_layernorm", "rsqrt", lambda right, x: _shortened(right(x), 12)),
}) | _faults("llama", "backward", {
    "1% in silu's gradient": (f"{_LAYER}.mlp.act_fn", "silu_backward", scaled(1.01), _IN_16_BITS),
    "1% in the gradient of the keys": (f"{_LAYER}.self_attn", f"{_FLASH}_backward", scaled(1.01, 1), _IN_16_BITS),
    "1% in the gradient of the queries": (f"{_LAYER}.self_attn", f"{_FLASH}_backward", scaled(0.99, 0), _IN_16_BITS),
    "1% in the gradient of the values": (f"{_LAYER}.self_attn", f"{_FLASH}_backward", scaled(1.01, 2), _IN_16_BITS),
}) | _faults("wide", "backward", {
    "1% in a norm's weight's gradient": ("layers.1", "native_layer_norm_backward", scaled(1.01, 1), _IN_16_BITS),
}) | _faults("bert", "forward", {
    "the tanh form of gelu": (_GELU, "gelu", lambda right, x: right(x, approximate="tanh")),
}) | _faults("bert", "backward", {
    "1% in gelu's gradient": (_GELU, "gelu_backward", scaled(1.01), _IN_16_BITS),
}) | _faults("resnet", "forward", {
    "TF32 in one convolution": (_CONVOLUTION, "convolution", convolved_in_tf32, _AT_ITS_WEIGHT),
    "one pixel at an edge": (_CONVOLUTION, "convolution", off_at(1, 17, 0, 3)),
    "a biased running variance": (_NORM, "native_batch_norm", with_a_biased_running_variance),
    "a running mean left alone": (_NORM, "native_batch_norm", with_the_running_mean_left_alone),
    "a wrong saved mean": (_NORM, "native_batch_norm", off_at(-1, position=1)),
    "the wrong winner's place": ("resnet.embedder.pooler", "max_pool2d_with_indices", to_the_next_pixel),
}) | _faults("resnet", "backward", {
    "one element of a filter's gradient": (_CONVOLUTION, "convolution_backward", off_at(-1, 5, 2, 0, position=1)),
    "1% in an image's gradient": (_CONVOLUTION, "convolution_backward", scaled(1.01, 0), _IN_16_BITS),
    "1% in a filter's gradient": (_CONVOLUTION, "convolution_backward", scaled(1.01, 1), _IN_16_BITS),
    "1% in batch_norm's gradient": (f"{_STAGE}.layer.2.normalization", "native_batch_norm_backward", scaled(1.01, 0), _IN_16_BITS),
})
# fmt: on


def audited(fault, training, audit):
    """The calls of one step that the audit accuses, as (op, module or parameter, phase)."""
    with Planted(fault, training) as planted, audit:
        training.step()
    assert planted.strikes, "the fault was never reached"
    results = audit.to_json()["results"]
    wrong = (x for x in results if x["verdict"] == "violation")
    return {(x["op"], x["module"] or x.get("parameter"), x["phase"]) for x in wrong}
