"""Models to audit, each with a batch. The small ones are built from their configurations."""

from types import SimpleNamespace

import numpy as np
import torch
import transformers as hf

_LAYERS = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 128,
}
_BOTH_STACKS = {"d_model": 64} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 128}.items()
}
_FEW_TOKENS = {"vocab_size": 200, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def text(length=64, *, padded=False, vocabulary=200):
    ids, mask = torch.randint(3, vocabulary, (2, length)), torch.ones(2, length, dtype=torch.long)
    ids[:, length // 2] = ids[:, 0]
    mask[1, -11:] = not padded
    return {"input_ids": ids, "attention_mask": mask, "labels": ids}


def images(side):
    return {"pixel_values": torch.randn(2, 3, side, side), "labels": torch.tensor([0, 1])}


def _gpt2():
    config = hf.GPT2Config(n_embd=64, n_layer=2, n_head=4, n_positions=64, **_FEW_TOKENS)
    return hf.GPT2LMHeadModel(config), text()


def _llama():
    config = hf.LlamaConfig(num_key_value_heads=2, **_LAYERS, **_FEW_TOKENS)
    return hf.LlamaForCausalLM(config), text()


def _bert():
    config = hf.BertConfig(attention_probs_dropout_prob=0.0, **_LAYERS, **_FEW_TOKENS)
    return hf.BertForMaskedLM(config), text(padded=True)


def _t5():
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 1, "num_heads": 4}
    config = hf.T5Config(decoder_start_token_id=0, **sizes, **_FEW_TOKENS)
    return hf.T5ForConditionalGeneration(config), text(32, padded=True)


def _mixtral():
    config = hf.MixtralConfig(num_key_value_heads=2, num_local_experts=4, **_LAYERS, **_FEW_TOKENS)
    return hf.MixtralForCausalLM(config), text(32)


def _resnet():
    config = hf.ResNetConfig(embedding_size=16, hidden_sizes=[64, 128], depths=[1, 1])
    return hf.ResNetForImageClassification(config), images(48)


def _convnext():
    config = hf.ConvNextConfig(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1])
    return hf.ConvNextForImageClassification(config), images(32)


def _dinov2():
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
    return hf.Dinov2ForImageClassification(hf.Dinov2Config(image_size=98, **sizes)), images(56)


def _whisper():
    config = hf.WhisperConfig(
        max_source_positions=50, decoder_start_token_id=1, **_BOTH_STACKS, **_FEW_TOKENS
    )
    batch = {"input_features": torch.randn(2, 80, 100), "labels": text(16)["labels"]}
    return hf.WhisperForConditionalGeneration(config), batch


def _wav2vec2():
    sizes = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    config = hf.Wav2Vec2Config(conv_dim=[16] * 7, layerdrop=0.0, **sizes, **_LAYERS)
    batch = {"input_values": torch.randn(2, 8000), "labels": torch.tensor([0, 1])}
    return hf.Wav2Vec2ForSequenceClassification(config), batch


class _Wide(torch.nn.Module):
    """Its rows are as long as a real model's."""

    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.layers = nn.Sequential(nn.Linear(16, 768), nn.LayerNorm(768), nn.Linear(768, 8))

    def forward(self, x, labels):
        return SimpleNamespace(loss=torch.nn.functional.cross_entropy(self.layers(x), labels))


def _wide():
    return _Wide(), {"x": torch.randn(256, 16), "labels": torch.randint(8, (256,))}


_MAKERS = (
    _wide,
    _gpt2,
    _llama,
    _bert,
    _t5,
    _mixtral,
    _resnet,
    _convnext,
    _dinov2,
    _whisper,
    _wav2vec2,
)
SMALL = {make.__name__.removeprefix("_"): make for make in _MAKERS}


class Training:
    def __init__(self, make, dtype=torch.float32, seed=0, **of_the_optimizer):
        hf.logging.set_verbosity_error()
        torch.manual_seed(seed)
        np.random.seed(seed)  # wav2vec2 masks its input by it
        model, batch = make()
        self.model = model.to(dtype).train()
        self.batch = {
            name: x.to(dtype) if x.is_floating_point() else x for name, x in batch.items()
        }
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-3, **of_the_optimizer)

    def step(self):
        self.optimizer.zero_grad()
        self.model(**self.batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()

    def words(self):
        tensors = [*self.model.state_dict().values(), torch.get_rng_state()]
        return [x.flatten().view(torch.uint8).numpy().tobytes() for x in tensors]
