"""What every scaled_matmul kernel shares: validation."""

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.arguments import FLOAT_CODES, check_tensor


def result_shape(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out_dtype: torch.dtype = torch.bfloat16
) -> tuple[int, int]:
    """The shape of the output, or an error that names the argument at fault."""
    wanted = {"a": a, "b": b, "scale_a": scale_a, "scale_b": scale_b}
    for name, x in wanted.items():
        check_tensor(name, x)
        dtype = torch.float32 if name.startswith("scale") else torch.float8_e4m3fn
        if x.dtype != dtype:
            raise UsageError(f"{name} has dtype {x.dtype}; use {dtype}")
        if x.device != a.device:
            raise UsageError(f"{name} is on device {x.device}, but a on {a.device}")
        if dtype != torch.float32 and x.dim() != 2:
            raise UsageError(f"{name} must have 2 dimensions, but has shape {[*x.shape]}")
    (m, k), n = a.shape, b.shape[1]
    if b.shape[0] != k:
        raise UsageError(f"b has {b.shape[0]} rows, but a has {k} columns")
    for name, scale, shape in (("scale_a", scale_a, (m, 1)), ("scale_b", scale_b, (1, n))):
        if scale.numel() != 1 and scale.shape not in (shape, (shape[0] * shape[1],)):
            raise UsageError(
                f"{name} must hold one value or have shape {[*shape]}, but has {[*scale.shape]}"
            )
    if out_dtype not in FLOAT_CODES:
        raise UsageError(f"out_dtype is {out_dtype}; use float32, float16 or bfloat16")
    return m, n
