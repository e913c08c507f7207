"""`--from-model`: the products of a transformer, with and without transformers."""

import json

import pytest

from speedtrap.core.errors import UsageError
from speedtrap.formats.model_shapes import cases, plain_families
from speedtrap.ops.registry import get_op

SMALL = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
SMALL |= {"intermediate_size": 96, "vocab_size": 1000, "num_hidden_layers": 4, "pad_token_id": 0}
GATED_DELTA = {"linear_num_key_heads": 2, "linear_key_head_dim": 8}
GATED_DELTA |= {"linear_num_value_heads": 4, "linear_value_head_dim": 10}
GEMMA_3 = {  # As published: the heads, their size and the vocabulary are left to the defaults.
    "model_type": "gemma3",
    "torch_dtype": "float16",
    "text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240},
}


@pytest.fixture
def products(tmp_path, monkeypatch):
    def read(config, with_transformers=True):
        if with_transformers:
            pytest.importorskip("transformers")
        monkeypatch.setattr(cases, "find_spec", lambda _: with_transformers)
        (tmp_path / "config.json").write_text(json.dumps(config))
        found = cases.model_cases(get_op("matmul"), tmp_path, "bf16")
        dtype = "fp16" if "torch_dtype" in config else "bf16"
        assert {(it.dtype, it.layout, it.shape["m"]) for it in found} == {
            (dtype, "nt", tokens) for tokens in (16, 4096)
        }
        return {it.name[:-3]: it.sizes("n", "k") for it in found if it.suite == "decode"}

    return read


def test_llama_3_needs_no_transformers(products):
    config = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
    config |= {"num_key_value_heads": 8, "vocab_size": 128256, "model_type": "llama"}
    assert products(config, with_transformers=False) == {
        "qkv": (6144, 4096),
        "out": (4096, 4096),
        "gate-up": (28672, 4096),
        "down": (4096, 14336),
        "head": (128256, 4096),
    }


@pytest.mark.parametrize("family", plain_families.FAMILIES)
def test_a_plain_family_has_the_products_of_its_model(products, family):
    config = SMALL | {"model_type": family, "num_local_experts": 8, "n_embd": 64, "n_head": 4}
    assert products(config, with_transformers=False) == products(config)


def test_a_nested_config_gets_its_models_defaults(products):
    assert products(GEMMA_3) == {
        "qkv": (16 * 256, 2560),
        "out": (2560, 8 * 256),
        "gate-up": (20480, 2560),
        "down": (2560, 10240),
        "head": (262208, 2560),
    }


def test_qwen3_next_has_a_gated_query_linear_attention_and_no_dense_layer(products):
    experts = {"num_experts": 12, "moe_intermediate_size": 7, "shared_expert_intermediate_size": 9}
    found = products(SMALL | GATED_DELTA | experts | {"model_type": "qwen3_next"})
    assert set(found.values()) == {
        *[((2 * 4 + 2 + 2) * 32, 64), (64, 4 * 32), (1000, 64)],
        *[(2 * 16 + 2 * 40, 64), (2 * 4, 64), (64, 40)],
        *[(12, 64), (14, 64), (64, 7), (18, 64), (64, 9), (1, 64)],
    }


def test_qwen3_5_is_read_from_its_text_part(products):
    text = SMALL | GATED_DELTA | {"model_type": "qwen3_5_text"}
    found = products({"model_type": "qwen3_5", "text_config": text})
    assert (found["qkv"], found["linear_attn-in_proj_qkv"]) == ((384, 64), (72, 64))


def test_nemotron_h_has_mamba_layers_and_no_gate(products):
    mamba = {"mamba_num_heads": 4, "mamba_head_dim": 20, "n_groups": 1, "ssm_state_size": 3}
    mamba |= {"time_step_limit": [0.0, {"__float__": "Infinity"}]}
    found = products(
        SMALL | mamba | {"model_type": "nemotron_h", "hybrid_override_pattern": "M-*-"}
    )
    assert found == {
        "mixer-in_proj": (80 + 80 + 2 * 3 + 4, 64),
        "mixer-out_proj": (64, 80),
        "up": (96, 64),
        "down": (64, 96),
        "qkv": (256, 64),
        "out": (64, 128),
        "head": (1000, 64),
    }


@pytest.mark.parametrize("family", ["gpt_oss", "llama4_text"])
def test_experts_that_are_stored_transposed(products, family):
    found = products(SMALL | {"model_type": family})
    assert (found["expert-gate-up"], found["expert-down"]) == ((192, 64), (64, 96))


@pytest.mark.parametrize(
    ("config", "with_transformers", "cause"),
    [
        (SMALL, True, "no model_type"),
        (SMALL | {"model_type": "mine"}, True, "does not know the model type 'mine'"),
        (SMALL | {"model_type": "llama", "hidden_size": "wide"}, True, "cannot build it"),
        (SMALL | {"model_type": "llama", "num_hidden_layers": 10**9}, True, "limit of 1,000"),
        ({"model_type": "xlnet"}, True, "not known how XLNetRelativeAttention uses its q"),
        ({"model_type": "resnet"}, True, "no one hidden size"),
        (SMALL | {"model_type": "qwen3_next"}, False, "needs `pip install transformers`"),
        (GEMMA_3, False, "it has no vocab_size"),
    ],
    ids=range(8),
)
def test_what_is_not_understood_is_refused(products, config, with_transformers, cause):
    with pytest.raises(UsageError, match=cause):
        products(config, with_transformers)
