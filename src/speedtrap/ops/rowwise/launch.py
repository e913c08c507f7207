"""What every kernel over rows shares: turning any tensor into rows of adjacent elements."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Run = Callable[..., None]
"""`run(x, out, rows, cols, row_stride, *extras)`, as `RowArgs` in args.h describes them."""


def _row_stride(x: Tensor) -> int | None:
    """The one distance between neighbouring rows of adjacent elements, if x has one."""
    if x.shape[-1] > 1 and x.stride(-1) != 1:
        return None
    try:
        return x.view(-1, x.shape[-1]).stride(0)
    except RuntimeError:
        return None


def map_rows(run: Run, x: Tensor, *extras: Any) -> Tensor:
    """A contiguous result of x's shape. Strides that a kernel cannot walk cost a copy but no
    memory: x is gathered into the result, which the kernel then overwrites."""
    if x.is_cuda and x.get_device() != torch._C._cuda_getDevice():
        with torch.cuda.device(x.device):
            return map_rows(run, x, *extras)
    shape, count, dense = x.shape, x.numel(), x.is_contiguous()
    out = torch.empty_like(x) if dense else x.new_empty(shape)
    if count:
        cols = shape[-1] if shape else 1
        stride = cols if dense else _row_stride(x)
        if stride is None:
            x, stride = out.copy_(x.detach()), cols
        run(x, out, count // cols, cols, stride, *extras)
    return out
