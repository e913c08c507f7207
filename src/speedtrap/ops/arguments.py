"""Checks on tensor arguments that all ops share. Each error names the argument at fault."""

from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import Unsupported, UsageError
from speedtrap.toolchains.native import DTYPE_CODES

FLOAT_CODES = {
    dtype: DTYPE_CODES[dtype_name(dtype)] for dtype in (torch.float32, torch.half, torch.bfloat16)
}


def check_tensor(name: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise UsageError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
    if x.layout != torch.strided or x.is_nested:
        raise Unsupported(f"{name} must be a dense tensor, not a sparse or nested one")


def check_alike(**tensors: Tensor) -> None:
    """All must be float tensors with the dtype and the device of the first."""
    first = None
    for name, x in tensors.items():  # Every call of every op pays for this loop.
        if not isinstance(x, Tensor) or x.layout is not torch.strided or x.is_nested:
            check_tensor(name, x)
        if first is None:
            first, dtype, device = name, x.dtype, x.device
            if dtype in FLOAT_CODES:
                continue
        elif x.dtype is dtype and x.device == device:
            continue
        if x.dtype not in FLOAT_CODES:
            raise UsageError(f"{name} has dtype {x.dtype}; use float32, float16 or bfloat16")
        if x.dtype != dtype:
            raise UsageError(f"{name} has dtype {x.dtype}, but {first} has {dtype}")
        raise UsageError(f"{name} is on device {x.device}, but {first} on {device}")


def span(x: Tensor) -> int:
    """How many elements of storage lie between the first of x and its last, both included."""
    steps = zip(x.shape, x.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if x.numel() else 0


def overlap(x: Tensor, y: Tensor) -> bool:
    """Whether the address ranges of two tensors meet."""
    if x.is_meta:
        return False
    (x0, x1), (y0, y1) = ((t.data_ptr(), t.data_ptr() + span(t) * t.element_size()) for t in (x, y))
    return max(x0, y0) < min(x1, y1)


def check_out(out: Tensor, shape: Sequence[int], **inputs: Tensor) -> None:
    check_alike(**inputs, out=out)
    if out.shape != tuple(shape):
        raise UsageError(f"out has shape {[*out.shape]}, but the result has {[*shape]}")
    for name, x in inputs.items():
        if overlap(out, x):
            raise UsageError(f"out shares memory with {name}")


def stream_of(x: Tensor) -> int:
    """PyTorch's current stream on the device of x; 0 on the CPU."""
    return torch._C._cuda_getCurrentRawStream(x.get_device()) if x.is_cuda else 0
