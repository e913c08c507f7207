"""`--from-model`: the matrix products of a transformer, from its Hugging Face config.json."""

import json
import re
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Op
from speedtrap.formats.source import read_bytes

TOKENS = {"prefill": 4096, "decode": 16}
"""The rows of each product, by suite."""

_UNGATED = (
    *("gpt2", "gptj", "gpt_neo", "gpt_neox", "gpt_bigcode", "bert", "roberta", "xlm-roberta"),
    *("distilbert", "electra", "opt", "bloom", "falcon", "phi", "starcoder2", "mpt", "vit"),
    *("bart", "whisper", "nemotron"),
)
_GATED = ("gemma", "modernbert", "bitnet")
"""Parts of the names of models whose gate has an activation that is usually found without one."""
_ACTIVATION = (
    *("feed_forward_proj", "hidden_activation", "hidden_act"),
    *("activation_function", "activation"),
)
_WIDTH = ("hidden_size", "n_embd", "d_model", "dim")
_HEADS = (
    *("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"),
    *("decoder_attention_heads", "encoder_attention_heads"),
)
_INNER = (
    *("intermediate_size", "n_inner", "ffn_dim", "d_ff", "ffn_hidden_size", "hidden_dim"),
    *("decoder_ffn_dim", "encoder_ffn_dim"),
)
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "decoder")


def _number(config: dict[str, Any], *keys: str, default: int | None = None) -> int:
    key = next((key for key in keys if config.get(key) is not None), None)
    if key is None and default is not None:
        return default
    if key is None:
        raise UsageError(f"it has no {keys[0]}")
    if type(config[key]) is not int or config[key] < 0:
        raise UsageError(f"{key} must be a whole number, not {config[key]!r}")
    return int(config[key])


def _attention(config: dict[str, Any], width: int) -> dict[str, tuple[int, int]]:
    heads = max(1, _number(config, *_HEADS))
    if latent := _number(config, "kv_lora_rank", default=0):
        plain, rotary, value = (
            _number(config, f"{it}_head_dim") for it in ("qk_nope", "qk_rope", "v")
        )
        query = _number(config, "q_lora_rank", default=0)
        return {
            **({"q-down": (query, width)} if query else {}),
            "q": (heads * (plain + rotary), query or width),
            "kv-down": (latent + rotary, width),
            "kv-up": (heads * (plain + value), latent),
            "out": (width, heads * value),
        }
    single = config.get("multi_query") and not config.get("new_decoder_architecture")
    shared = 1 if single else _number(config, "num_key_value_heads", "num_kv_heads", default=heads)
    size = _number(config, "head_dim", "d_kv", default=width // heads)
    return {"qkv": ((heads + 2 * shared) * size, width), "out": (width, heads * size)}


def _gated(config: dict[str, Any]) -> bool:
    """No key says so in most configs, but SiLU comes with a gate, and GELU and ReLU without."""
    kind = str(config.get("model_type"))
    if config.get("use_swiglu_ffn") or any(part in kind for part in _GATED):
        return True
    usual = "relu" if kind == "t5" else "silu"
    activation = next((config[key] for key in _ACTIVATION if config.get(key)), usual)
    return kind not in _UNGATED and bool(re.search("silu|swish|glu|gated", str(activation).lower()))


def _inner_width(config: dict[str, Any], width: int) -> int:
    ratio = next((config[key] for key in ("mlp_ratio", "expansion_ratio") if config.get(key)), 4)
    usual = int(width * float(ratio))
    if config.get("use_swiglu_ffn"):  # DINOv2 keeps the count of weights that it has without.
        usual = (usual * 2 // 3 + 7) // 8 * 8
    return _number(config, *_INNER, default=usual)


def _layers(config: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """N and K of each linear layer."""
    width, gated = _number(config, *_WIDTH), _gated(config)
    inner = {"": _inner_width(config, width)}
    if config.get("decoder_sparse_step") == 1 and not config.get("mlp_only_layers"):
        shared = _number(config, "shared_expert_intermediate_size", default=0)
        inner = {"": shared} if shared else {}  # No layer is dense.
    if expert := _number(config, "moe_intermediate_size", default=0):
        inner["expert-"] = expert
    layers = _attention(config, width)
    for prefix, size in inner.items():
        layers[prefix + ("gate-up" if gated else "up")] = (size * (1 + gated), width)
        layers[f"{prefix}down"] = (width, size)
    if words := _number(config, "vocab_size", default=0):
        narrowed = _number(config, "embedding_size", "word_embed_proj_dim", default=width)
        layers["head"] = (words, min(width, narrowed))
    return layers


def model_cases(op: Op, path: Path, dtype: str) -> list[Case]:
    """In the model's own dtype if the op takes it, and else in `dtype`."""
    if sorted(op.dims) != ["k", "m", "n"] or op.name == "swiglu":
        raise UsageError(f"--from-model gives shapes of matrix products, not of {op.name}")
    path = path / "config.json" if path.is_dir() else path
    content = read_bytes(path)
    try:
        if not isinstance(whole := json.loads(content), dict):
            raise UsageError("it holds no JSON object")
        config = next((it for key in _TEXT_PARTS if isinstance(it := whole.get(key), dict)), whole)
        layers = _layers(config)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UsageError(f"{path} is not a transformer's config: {error}") from None
    stated = (it.get(key) for it in (config, whole) for key in ("dtype", "torch_dtype"))
    own = next((parse_dtype(it) for it in stated if it in ("float32", "float16", "bfloat16")), "")
    layout = "nt" if "nt" in op.layouts else op.layouts[0]
    return [
        op.case(
            [{"m": m, "n": n, "k": k}[dim] for dim in op.dims],
            own if own in op.dtypes else dtype,
            layout=layout,
            name=f"{name}-{m}",
            suite=suite,
        )
        for suite, m in TOKENS.items()
        for name, (n, k) in layers.items()
    ]
