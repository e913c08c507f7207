"""The steps of whole models that race.py times: transformers' own classes, with random weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import transformers

PREFILL, TRAINING, DECODE = "prefill", "training", "decode"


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
class Scene:
    model: str
    layers: int
    kind: str
    batch: int
    tokens: int
    """In decode, those that the cache holds. It has twice as many places."""
    vocabulary: int = 32000
    keep_logits: bool = True
    changes: dict[str, int] = field(default_factory=dict)
    """To the model's config."""

    def build(self, device: str) -> torch.nn.Module:
        family, sizes = MODELS[self.model]
        sizes = sizes | {"num_hidden_layers": self.layers, "vocab_size": self.vocabulary}
        config = transformers.AutoConfig.for_model(family, **sizes | self.changes)
        kind = transformers.AutoModel if family == "bert" else transformers.AutoModelForCausalLM
        torch.manual_seed(0)
        with torch.device(device):
            return kind.from_config(config, dtype=torch.bfloat16).train(self.kind == TRAINING)

    def tiny(self) -> "Scene":
        """For trying the benchmark itself."""
        small = _decoder(32, 48, 4, 2, 8) | {"moe_intermediate_size": 16, "num_experts": 8}
        return replace(self, layers=1, batch=1, tokens=16, vocabulary=64, changes=small)


SCENES = {
    "llama-prefill": Scene("Llama-3-8B", 4, PREFILL, 1, 4096),
    "llama-training": Scene("Llama-3-8B", 3, TRAINING, 2, 2048),
    "llama-decode": Scene("Llama-3-8B", 6, DECODE, 1, 1024),
    "experts-prefill": Scene("Qwen3-30B-A3B", 2, PREFILL, 1, 4096),
    "bert": Scene("BERT-large", 4, PREFILL, 32, 512),
    "llama-training-without-logits": Scene("Llama-3-8B", 3, TRAINING, 2, 2048, 128256, False),
    "gemma-prefill": Scene("Gemma-3-12B", 6, PREFILL, 2, 3000),
    "qwen3-training": Scene("Qwen3-4B", 4, TRAINING, 4, 1500),
    "qwen2-decode": Scene("Qwen2.5-7B", 6, DECODE, 8, 700),
}


class Step:
    """One step of a scene. `call` is the model, or what torch.compile made of it."""

    def __init__(self, scene: Scene, model: Any, call: Callable[..., Any], graph: bool) -> None:
        self._scene, self._model, self._call = scene, model, call
        draw = torch.Generator().manual_seed(1)
        ids = torch.randint(scene.vocabulary, (scene.batch, scene.tokens), generator=draw)
        self._ids, self._cache, self._graph = ids.to(model.device), None, None
        if scene.kind == DECODE:
            self._cache = transformers.StaticCache(model.config, max_cache_len=2 * scene.tokens)
            with torch.no_grad():
                model(self._ids, past_key_values=self._cache)
            self._ids = self._ids[:, :1].clone()
        for _ in range(3):
            self.rewind()
            self.result = self._run().detach().float()
        if scene.kind == DECODE and graph:
            with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
                self._run()
            self._graph = captured

    def _run(self) -> torch.Tensor:
        if self._scene.kind == TRAINING:
            self._model.zero_grad()
            output = self._call(self._ids, labels=self._ids)
            output.loss.backward()
            return output.loss
        cache = {"past_key_values": self._cache} if self._cache is not None else {}
        with torch.no_grad():
            return self._call(self._ids, **cache)[0][:, -1]

    def __call__(self) -> None:
        self._graph.replay() if self._graph else self._run()

    def rewind(self) -> None:
        """Takes back the tokens that earlier steps added to the cache, and their gradients."""
        self._model.zero_grad()
        for layer in self._cache.layers if self._cache is not None else ():
            layer.cumulative_length.fill_(self._scene.tokens)
