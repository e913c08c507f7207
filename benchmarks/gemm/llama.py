"""A stack of Llama-3-8B-shaped layers with random weights, before and after `accelerate`.

Both versions run under a CUDA graph, take turns in random order with equal rest, and share
their weights' values. It prints one JSON object for prefill and one for decode.
"""

import copy
import json
import time
from dataclasses import asdict

import torch
from torch import nn
from torch.nn import functional

import speedtrap
from speedtrap.timing import stats
from speedtrap.timing.race import turn_order
from speedtrap.workflows.machine import describe

LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD = 4, 4096, 14336, 32, 8, 128
ROUNDS, REST = 30, 0.05
PHASES = {"prefill": (1, 2048, 0), "decode": (16, 1, 1024)}  # Sequences, new and cached tokens.


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(WIDTH, eps=1e-5) for _ in range(2))
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.gate_up = nn.Linear(WIDTH, 2 * HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x, cache):
        heads = self.qkv(self.norms[0](x)).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        q, k, v = heads.split([HEADS, KV_HEADS, KV_HEADS], 1)
        if cache is not None:
            cache[0, :, :, -1:], cache[1, :, :, -1:] = k, v
            k, v = cache
        attended = functional.scaled_dot_product_attention(
            q, k, v, is_causal=cache is None, enable_gqa=True
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


def captured(layers, x, caches):
    def forward():
        y = x
        for layer, cache in zip(layers, caches, strict=True):
            y = layer(y, cache)
        return y

    for _ in range(2):
        forward()
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward()
    graph.replay()
    return graph, output


def race(graphs):
    times = [[] for _ in graphs]
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _, index in turn_order(range(len(graphs)), ROUNDS, seed=0):
        time.sleep(REST)
        torch.cuda._sleep(1_000_000)  # Keeps the card busy until the replay is queued.
        start.record()
        graphs[index].replay()
        end.record()
        end.synchronize()
        times[index].append(start.elapsed_time(end) * 1e3)
    return times


@torch.no_grad()
def main():
    torch.manual_seed(0)
    with torch.device("cuda"):
        before = nn.ModuleList(Layer() for _ in range(LAYERS)).bfloat16()
    after = speedtrap.accelerate(copy.deepcopy(before))
    for phase, (sequences, new, cached) in PHASES.items():
        x = torch.randn(sequences, new, WIDTH, device="cuda").bfloat16()
        shape = (LAYERS, 2, sequences, KV_HEADS, cached, HEAD)
        caches = torch.randn(shape, device="cuda").bfloat16() if cached else [None] * LAYERS
        graphs, outputs = zip(*(captured(it, x, caches) for it in (before, after)), strict=True)
        difference = ((outputs[1] - outputs[0]).float().norm() / outputs[0].float().norm()).item()
        if not difference < 0.02:
            raise SystemExit(f"{phase}: the outputs differ by {difference:.3g}")
        slow, fast = race(graphs)
        figures = {
            "before_us": stats.median_interval(slow),
            "after_us": stats.median_interval(fast),
            "speedup": stats.speedup([slow], [fast]),
        }
        line = {"phase": phase, "layers": LAYERS, "tokens": PHASES[phase], "difference": difference}
        line |= {name: asdict(figure) for name, figure in figures.items()}
        print(json.dumps({**line, "machine": describe("cuda")}))


if __name__ == "__main__":
    main()
