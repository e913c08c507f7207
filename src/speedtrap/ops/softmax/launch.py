"""What every softmax kernel shares: validation, and turning x into rows."""

from collections.abc import Callable

from torch import Tensor

from speedtrap.ops.arguments import check_alike
from speedtrap.ops.rowwise.launch import Run, map_rows


def result_shape(x: Tensor) -> tuple[int, ...]:
    """The shape of the output, or an error that says what is wrong with x."""
    check_alike(x=x)
    return x.shape


def as_softmax(run: Run) -> Callable[[Tensor], Tensor]:
    """The whole op from `run(x, out, rows, cols, row_stride)`."""

    def softmax(x: Tensor) -> Tensor:
        result_shape(x)
        return map_rows(run, x)

    return softmax
