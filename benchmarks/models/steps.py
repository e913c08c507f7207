"""A scene's step in each way of running it: transformers' own classes, with random bf16 weights."""

import copy
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import transformers
from scenes import BOTH, COMPILE, DECODE, LIGER, MODELS, OURS, TRAINING, Scene

import speedtrap


def build(scene: Scene, device: str) -> Any:
    family, sizes = MODELS[scene.model]
    sizes = sizes | {"num_hidden_layers": scene.layers, "vocab_size": scene.vocabulary}
    config = transformers.AutoConfig.for_model(family, **sizes | scene.changes)
    kind = transformers.AutoModel if family == "bert" else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    with torch.device(device):
        return kind.from_config(config, dtype=torch.bfloat16).train(scene.kind == TRAINING)


def _with_liger(model: Any) -> Callable[..., Any]:
    """Liger also patches transformers' module. Only this model's calls get those patches."""
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    module = sys.modules[type(model).__module__]
    before = dict(vars(module))
    apply_liger_kernel_to_llama(model=model)
    patches = {name: it for name, it in vars(module).items() if before.get(name, it) is not it}
    vars(module).update(before)
    return mock.patch.multiple(module, **patches)(lambda *args, **named: model(*args, **named))


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"


class Step:
    """Its model shares the parameters of `original`, so all ways read the same memory."""

    def __init__(self, scene: Scene, way: str, original: Any) -> None:
        self._scene, self._cache, self._graph = scene, None, None
        self._model = model = copy.deepcopy(original, {id(x): x for x in original.parameters()})
        if way in (OURS, BOTH):
            speedtrap.accelerate(model, keep_logits=scene.keep_logits)
        self._call = _with_liger(model) if way == LIGER else model
        draw = torch.Generator().manual_seed(1)
        ids = torch.randint(scene.vocabulary, (scene.batch, scene.tokens), generator=draw)
        self._ids = ids.to(model.device)
        if scene.kind == DECODE:
            self._cache = transformers.StaticCache(model.config, max_cache_len=2 * scene.tokens)
            with torch.no_grad():
                model(self._ids, past_key_values=self._cache)
            self._ids = self._ids[:, :1].clone()
        self.graph_break = self._compile() if way in (COMPILE, BOTH) else None
        for _ in range(2):
            self.rewind()
            self.result = self.run().float()
        self.peak_bytes = self._peak_bytes() if self._ids.is_cuda else None
        if scene.graph and self._ids.is_cuda:
            with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
                self.run()
            self._graph = captured
        self.rewind()

    def _compile(self) -> str | None:
        """As one graph; or else in several, and then it returns why."""
        self._call = torch.compile(self._model, fullgraph=True)
        try:
            self.run()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            self._call = torch.compile(self._model)
            return first_line(error)
        return None

    def _peak_bytes(self) -> int:
        """Above the weights and the cache. In training it holds the gradients."""
        self.rewind()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self.run()
        return torch.cuda.max_memory_allocated() - before

    def run(self) -> torch.Tensor:
        """Returns the last token's outputs; in training, the gradient of the first norm."""
        if self._scene.kind == TRAINING:
            self._model.zero_grad()
            self._call(self._ids, labels=self._ids).loss.backward()
            return self._model.model.layers[0].input_layernorm.weight.grad
        cache = {"past_key_values": self._cache} if self._cache is not None else {}
        with torch.no_grad():
            return self._call(self._ids, **cache)[0][:, -1]

    def __call__(self) -> None:
        self._graph.replay() if self._graph else self.run()

    def rewind(self) -> None:
        """Takes back the tokens that earlier steps added to the cache, and their gradients."""
        self._model.zero_grad()
        for layer in self._cache.layers if self._cache is not None else ():
            layer.cumulative_length.fill_(self._scene.tokens)
