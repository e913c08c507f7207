# mypy: allow-untyped-defs
"""Takes an idle worker through Triton's compiler, whose first run in a process is its slowest."""

import torch
import triton
import triton.language as tl


@triton.jit
def _square(x):
    places = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    tile = tl.load(places)
    tl.store(places, tl.dot(tile, tile))


def compile_and_launch(device: str) -> None:
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = True
        _square[(1,)](torch.zeros(16, 16, device=device))
