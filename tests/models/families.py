"""A tiny model of each family of transformers, with random weights."""

import copy

import pytest
import torch
from library.samples import assert_near

import speedtrap

transformers = pytest.importorskip("transformers")

VOCABULARY = 64
_ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
_ENCODER |= {"num_attention_heads": 4}
_DECODER = _ENCODER | {"num_key_value_heads": 2, "head_dim": 8}
_WINDOWS = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
CONFIGS = {
    "llama": _DECODER,
    "mistral": _DECODER | {"sliding_window": 4},
    "qwen2": _DECODER,
    "qwen3": _DECODER,
    "gemma2": _DECODER | _WINDOWS | {"attn_logit_softcapping": 0.5, "attn_implementation": "eager"},
    "gemma3_text": _DECODER | _WINDOWS,
    "qwen3_moe": _DECODER
    | {"moe_intermediate_size": 16, "num_experts": 5, "num_experts_per_tok": 2},
    "mixtral": _DECODER | {"num_local_experts": 4},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "bert": _ENCODER,
}
DECODERS = [it for it in CONFIGS if it != "bert"]


def make(family, **changes):
    """Its weights are large, and none is zero or one, so that a wrong term shows."""
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family] | tokens | changes)
    kind = (
        transformers.AutoModelForMaskedLM if family == "bert" else transformers.AutoModelForCausalLM
    )
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    with torch.no_grad():
        for x in model.parameters():
            x.add_(torch.randn_like(x) / 6)
    return model


def pair(family, **options):
    original = make(family)
    return original, speedtrap.accelerate(copy.deepcopy(original), **options)


def tokens(*shape):
    return torch.randint(1, VOCABULARY, shape, generator=torch.Generator().manual_seed(1))


def step(model, ids, **others):
    """The loss, and all the gradients as one vector."""
    model.zero_grad()
    loss = model(ids, labels=ids, **others).loss
    loss.backward()
    return loss, torch.cat([x.grad.flatten() for x in model.parameters() if x.requires_grad])


def assert_same_step(ours, original, **others):
    assert_near(step(ours, tokens(2, 9), **others), step(original, tokens(2, 9), **others))
