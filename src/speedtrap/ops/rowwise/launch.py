"""What every kernel over rows shares: turning any tensor into rows of adjacent elements."""

from typing import Any, NamedTuple

from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec


class Rows(NamedTuple):
    """The first fields of `RowArgs` in args.h."""

    x: TensorSpec
    out: TensorSpec
    rows: int
    cols: int
    row_stride: int


def rows_of(steps: Steps, x: TensorSpec, out: TensorSpec) -> Rows:
    """Strides that a kernel cannot walk cost a copy but no memory: x is gathered into the result,
    which the kernel then overwrites."""
    cols = stride = x.shape[-1] if x.shape else 1
    if not x.is_contiguous():
        if (cols == 1 or x.strides[-1] == 1) and (matrix := x.flattened(1)):
            stride = matrix.strides[0]
        else:
            x = steps.copy(out, x)
    return Rows(x, out, out.numel() // cols, cols, stride)


def row_args(steps: Steps, x: TensorSpec, out: TensorSpec) -> dict[str, Any]:
    """The fields of `RowArgs`."""
    rows = rows_of(steps, x, out)._asdict()
    return {**rows, "dtype": x.dtype, "batch_invariant": steps.batch_invariant}
