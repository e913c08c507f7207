"""What every swiglu kernel shares: validation, and flattening x to a matrix."""

from collections.abc import Callable

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.linear.launch import as_rows, check_weight

Run = Callable[[Tensor, Tensor, Tensor], None]
"""`run(x, weight, out)`: x and out are matrices, out is contiguous, and no size is zero."""


def result_shape(x: Tensor, weight: Tensor) -> tuple[int, ...]:
    """The shape of the output, or an error that names the argument at fault."""
    check_weight(x, weight)
    rows = weight.shape[0]
    if rows % 2:
        raise UsageError(f"weight must hold gate rows, then as many up rows, but has {rows} rows")
    return (*x.shape[:-1], rows // 2)


def as_swiglu(run: Run) -> Callable[..., Tensor]:
    """The whole op from a kernel that takes only matrices that are not empty."""

    def swiglu(x: Tensor, weight: Tensor) -> Tensor:
        shape = result_shape(x, weight)
        if x.is_cuda and x.get_device() != torch.cuda.current_device():
            with torch.cuda.device(x.device):
                return swiglu(x, weight)
        out = x.new_empty(shape)
        if x.shape[-1] == 0 or out.numel() == 0:
            return out.zero_()
        run(as_rows(x), weight, as_rows(out))
        return out

    return swiglu
