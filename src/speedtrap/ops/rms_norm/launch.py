"""What every rms_norm kernel shares: validation, and turning x into rows."""

from collections.abc import Callable

from torch import SymFloat, Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.arguments import check_alike
from speedtrap.ops.rowwise.launch import Run, map_rows

EPS = 1e-6


def result_shape(x: Tensor, weight: Tensor | None = None, eps: float = EPS) -> tuple[int, ...]:
    """The shape of the output, or an error that names the argument at fault."""
    if weight is None:
        check_alike(x=x)
    else:
        check_alike(x=x, weight=weight)
    shape = x.shape
    if not shape:
        raise UsageError("x must have at least 1 dimension, but is a scalar")
    if weight is not None and weight.shape != (shape[-1],):
        raise UsageError(f"weight has shape {[*weight.shape]}, but x has {shape[-1]} columns")
    if not isinstance(eps, (float, int, SymFloat)):
        raise UsageError(f"eps must be a number, not {type(eps).__name__}")
    return shape


def as_rms_norm(run: Run) -> Callable[..., Tensor]:
    """The whole op from `run(x, out, rows, cols, row_stride, weight, eps)`, where a weight is
    contiguous."""

    def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = EPS) -> Tensor:
        result_shape(x, weight, eps)
        return map_rows(run, x, None if weight is None else weight.contiguous(), eps)

    return rms_norm
