"""cuBLAS with TF32 allowed: the like-for-like baseline of `hopper_tf32`."""

import torch
from torch import Tensor


def matmul(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    settings = torch.backends.cuda.matmul
    before = settings.fp32_precision
    settings.fp32_precision = "tf32"
    try:
        return torch.matmul(a, b, out=out)
    finally:
        settings.fp32_precision = before
