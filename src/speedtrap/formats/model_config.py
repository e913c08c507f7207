"""`--from-model`: the matrix products of a transformer, from its Hugging Face config.json."""

import json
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
    heads = max(1, _number(config, "num_attention_heads", "n_head", "n_heads", "num_heads"))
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


def _layers(config: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """N and K of each linear layer."""
    width = _number(config, "hidden_size", "n_embd", "d_model", "dim")
    keys = ("intermediate_size", "n_inner", "ffn_dim", "d_ff", "ffn_hidden_size", "hidden_dim")
    inner = {"": _number(config, *keys, default=4 * width)}
    if expert := _number(config, "moe_intermediate_size", default=0):
        inner["expert-"] = expert
    kind = config.get("model_type")
    gated = "gated" in config.get("feed_forward_proj", "") if kind == "t5" else kind not in _UNGATED
    layers = _attention(config, width)
    for prefix, size in inner.items():
        layers[prefix + ("gate-up" if gated else "up")] = (size * (1 + gated), width)
        layers[f"{prefix}down"] = (width, size)
    if words := _number(config, "vocab_size", default=0):
        layers["head"] = (words, width)
    return layers


def model_cases(op: Op, path: Path, dtype: str) -> list[Case]:
    """In the model's own dtype if the op takes it, and else in `dtype`."""
    if sorted(op.dims) != ["k", "m", "n"] or op.name == "swiglu":
        raise UsageError(f"--from-model gives shapes of matrix products, not of {op.name}")
    path = path / "config.json" if path.is_dir() else path
    content = read_bytes(path)
    try:
        whole = json.loads(content)
        config = whole.get("text_config") or whole
        layers = _layers(config)
    except (ValueError, AttributeError, TypeError) as error:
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
