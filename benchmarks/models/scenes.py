"""The steps of whole models that race.py times."""

from dataclasses import dataclass, field, replace
from typing import Any

from speedtrap.records import models
from speedtrap.records.models import BASELINES, BOTH, COMPILE, EAGER, LIGER, OURS

PREFILL, TRAINING, DECODE = "prefill", "training", "decode"
WAYS = (EAGER, COMPILE, OURS, BOTH, LIGER)


def _decoder(width: int, mlp: int, heads: int, key_heads: int, head: int = 128) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "head_dim": head,
    }


_EXPERTS = {"moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "Llama-3-8B": ("llama", _decoder(4096, 14336, 32, 8)),
    "Qwen2.5-7B": ("qwen2", _decoder(3584, 18944, 28, 4)),
    "Qwen3-4B": ("qwen3", _decoder(2560, 9728, 32, 8)),
    "Gemma-3-12B": ("gemma3_text", _decoder(3840, 15360, 16, 8, 256) | {"sliding_window": 1024}),
    "Qwen3-30B-A3B": ("qwen3_moe", _decoder(2048, 6144, 32, 4) | _EXPERTS),
    "BERT-large": (
        "bert",
        {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16},
    ),
}


@dataclass(frozen=True)
class Scene(models.Scene):
    ways: tuple[str, ...] = (*BASELINES, OURS)
    changes: dict[str, int] = field(default_factory=dict)
    """To the model's config."""

    def tiny(self) -> "Scene":
        """For trying the benchmark itself."""
        small = _decoder(32, 48, 4, 2, 8) | {"moe_intermediate_size": 16, "num_experts": 8}
        return replace(self, layers=1, batch=1, tokens=16, vocabulary=64, changes=small)


_FOUR = (*BASELINES, OURS, BOTH)
SCENES = {
    "llama-prefill": Scene("Llama-3-8B", 4, PREFILL, 1, 4096, ways=_FOUR),
    "llama-training": Scene("Llama-3-8B", 3, TRAINING, 2, 2048, ways=_FOUR),
    "llama-decode": Scene("Llama-3-8B", 6, DECODE, 1, 1024, ways=_FOUR, graph=True),
    "experts-prefill": Scene("Qwen3-30B-A3B", 2, PREFILL, 1, 4096, ways=_FOUR),
    "bert": Scene("BERT-large", 4, PREFILL, 32, 512, ways=_FOUR),
    "gemma-prefill": Scene("Gemma-3-12B", 6, PREFILL, 2, 3000),
    "qwen3-training": Scene("Qwen3-4B", 4, TRAINING, 4, 1500),
    "qwen2-decode": Scene("Qwen2.5-7B", 6, DECODE, 8, 700, graph=True),
    "llama-training-without-logits": Scene(
        *("Llama-3-8B", 3, TRAINING, 2, 2048),
        ways=(*BASELINES, OURS, LIGER),
        vocabulary=128256,
        keep_logits=False,
    ),
    "llama-decode-without-graph": Scene("Llama-3-8B", 6, DECODE, 1, 1024, ways=(EAGER, OURS)),
}
