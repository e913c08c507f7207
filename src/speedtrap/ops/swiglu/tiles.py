"""Bounds the workspace of a kernel whose fp32 sums pass through memory before they are gated."""

import torch
from torch import Tensor

from speedtrap.ops.swiglu.launch import Run

_SUMS = 1 << 22
"""Outputs in one tile. Each has two fp32 sums, which makes 32 MiB."""
_ROWS = 4096


def in_tiles(run: Run) -> Run:
    """`run` must take an out with padded rows."""

    def tiled(x: Tensor, weight: Tensor, out: Tensor) -> None:
        m, n = out.shape
        if x.dtype != torch.float32 or m * n <= _SUMS:
            return run(x, weight, out)
        cols = min(n, _SUMS // min(m, _ROWS) // 64 * 64)
        rows, halves = max(_ROWS, _SUMS // cols), weight.unflatten(0, (2, n))
        for left in range(0, n, cols):
            part = halves[:, left : left + cols].flatten(0, 1)
            for top in range(0, m, rows):
                run(x[top : top + rows], part, out[top : top + rows, left : left + cols])

    return tiled
