"""GeGLU, as Gemma's feed-forward layers have it."""

import torch
from torch.nn import functional

import speedtrap


def torch_geglu(x):
    gate, up = x.chunk(2, -1)
    return functional.gelu(gate) * up


PROBLEM = speedtrap.Problem(
    torch_geglu,
    lambda rows, cols: (torch.randn(rows, 2 * cols),),
    sizes={"rows": 4096, "cols": [1024, 2048, 4096, 8192, 14336]},
)
