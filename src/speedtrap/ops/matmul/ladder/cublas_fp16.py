"""cuBLAS with fp16 accumulation allowed: the like-for-like baseline of `hopper_v6`."""

import torch
from torch import Tensor


def matmul(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    settings = torch.backends.cuda.matmul
    before = settings.allow_fp16_accumulation
    settings.allow_fp16_accumulation = True
    try:
        return torch.matmul(a, b, out=out)
    finally:
        settings.allow_fp16_accumulation = before
