"""The public matrix products."""

from torch import Tensor

from speedtrap.library.choice import function_for
from speedtrap.ops.arguments import check_out
from speedtrap.ops.matmul.launch import result_shape


def matmul(a: Tensor, b: Tensor, *, out: Tensor | None = None, kernel: str | None = None) -> Tensor:
    """`a @ b` for matrices or batches of them, with any strides, on the current stream.

    `kernel` is a name from `speedtrap list matmul`; without it the best one here is chosen.
    """
    shape = result_shape(a, b)
    if out is not None:
        check_out(out, shape, a=a, b=b)
    result: Tensor = function_for("matmul", kernel, a.device, a.dtype)(a, b, out=out)
    return result
