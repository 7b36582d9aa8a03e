"""Stock torch raises no alarm, and an audit changes no word of the run."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import gradlaw as gl
from zoo.models import SMALL, Training, text

pytestmark = pytest.mark.slow


def unjudged(audit):
    document = audit.to_json()
    return document["unsupported"] | document["inconclusive"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", SMALL)
def test_a_training_step_is_judged_whole_and_keeps_its_words(name, dtype):
    manner = {"bert": {"foreach": True}, "t5": {"fused": True}}.get(name, {})
    plain = Training(SMALL[name], dtype, **manner)
    plain.step()
    owed, audited = plain.words(), Training(SMALL[name], dtype, **manner)
    with gl.audit() as audit:
        audited.step()
    assert audit.passed and not unjudged(audit), audit
    assert audited.words() == owed


def test_autocast_and_checkpoints():
    training = Training(SMALL["llama"])
    training.model.gradient_checkpointing_enable()
    with gl.audit() as audit:
        with torch.autocast("cpu"):
            loss = training.model(**training.batch).loss
        loss.backward()
    assert audit.passed and not unjudged(audit), audit
    again = [x for x in audit.to_json()["results"] if x["op"] == "aten.silu.default"]
    assert [(x["module"], x["phase"], x["dtype"]) for x in again][1:3] == [
        ("model.layers.1.mlp.act_fn", phase, "bfloat16") for phase in ("forward", "backward")
    ]


def test_generation_under_inference_mode():
    model, prompt = Training(SMALL["t5"]).model.eval(), text(8)["input_ids"]

    def generated():
        torch.manual_seed(0)
        with torch.inference_mode():
            return model.generate(prompt, max_new_tokens=3, do_sample=True, top_p=0.9)

    with gl.audit() as audit:
        tokens = generated()
    assert audit.passed and not unjudged(audit), audit
    assert torch.equal(tokens, generated())
    modules = {x["module"] for x in audit.to_json()["results"]}
    assert {"encoder.block.0.layer.0.SelfAttention.q", "lm_head"} <= modules


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_torchs_own_transformer(norm_first):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, norm_first=norm_first).eval()
    x, hidden = torch.randn(2, 9, 32), torch.arange(9) > torch.tensor([[8], [5]])

    def outputs():
        with torch.no_grad():
            return layer(x, src_key_padding_mask=hidden), *layer.self_attn(x, x, x, hidden)

    with gl.audit() as audit:
        given = outputs()
    assert audit.passed and not unjudged(audit), audit
    assert all(map(torch.equal, given, outputs()))
    assert {"aten._transformer_encoder_layer_fwd.default"} < {
        x["op"] for x in audit.to_json()["results"]
    }


def test_a_probe_disturbs_no_checkpoint():
    """`sqrt` or a narrow sum is probed in the middle of the run, with gradients of its own."""
    norm, x = nn.LayerNorm(8).bfloat16(), torch.rand(300, 8).bfloat16().requires_grad_()
    with gl.audit() as audit:
        y = checkpoint(lambda x: norm(x.log_softmax(-1)) * 0.3, x, use_reentrant=False)
        y.sum().backward()
    assert audit.passed and audit.to_json()["warnings"], audit
