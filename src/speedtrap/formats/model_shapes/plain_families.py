"""Without transformers: the families whose products follow from a few keys of the config.

Only a default that is the same in every release is filled in. The tests compare each family with
the model that transformers builds.
"""

from speedtrap.core.errors import UsageError
from speedtrap.formats.model_shapes import Config, Products

_STATE_HEAD_SIZE = ("gemma", "gemma2", "gemma3_text", "qwen3")
_GATED = (*_STATE_HEAD_SIZE, "llama", "mistral", "mixtral", "olmo2", "phi3", "qwen2")
_UNGATED = ("bert", "gpt2", "gpt_neox", "roberta", "xlm-roberta")
FAMILIES = (*_GATED, *_UNGATED)


def _size(config: Config, key: str, default: int | None = None) -> int:
    value = default if config.get(key) is None else config[key]
    if value is None:
        raise UsageError(f"it has no {key}; `pip install transformers`, which knows its default")
    if type(value) is not int or value < 1:
        raise UsageError(f"{key} must be a whole number above zero, not {value!r}")
    return value


def products(config: Config) -> Products:
    if (family := config.get("model_type")) not in FAMILIES:
        raise UsageError(f"the model type {family!r} needs `pip install transformers`")
    if family == "gpt2":
        width = _size(config, "n_embd")
        inner = _size(config, "n_inner", 4 * width)
    else:
        width, inner = _size(config, "hidden_size"), _size(config, "intermediate_size")
    head = {"head": (_size(config, "vocab_size"), width)}
    if family in _UNGATED:
        attention = {"qkv": (3 * width, width), "out": (width, width)}
        return attention | {"up": (inner, width), "down": (width, inner)} | head
    heads = _size(config, "num_attention_heads")
    key_heads = _size(config, "num_key_value_heads", heads if family == "llama" else None)
    size = _size(config, "head_dim", None if family in _STATE_HEAD_SIZE else width // heads)
    found = {"qkv": ((heads + 2 * key_heads) * size, width), "out": (width, heads * size)}
    if prefix := "expert-" if family == "mixtral" else "":
        found["router"] = (_size(config, "num_local_experts"), width)
    return found | {f"{prefix}gate-up": (2 * inner, width), f"{prefix}down": (width, inner)} | head
