"""What the author of a matmul kernel needs: the whole op, from a kernel for tidy operands."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import ALIGNMENT
from speedtrap.ops.matmul.layouts import COL, ROW, TMA, Multiply, Needs, order_of, prepare_product
from speedtrap.ops.matmul.op import OP

__all__ = ["COL", "ROW", "TMA", "Needs", "as_matmul", "order_of", "prepared_matmul"]


def prepared_matmul(multiply: Multiply, needs: Needs) -> PreparedKernel:
    """`matmul(a, b, out=None)`, from a function that records a product's steps."""
    alignment = max(ALIGNMENT, needs.align, needs.align_c)
    return PreparedKernel(OP, partial(prepare_product, OP, multiply, needs), alignment)


def as_matmul(run: Callable[[Tensor, Tensor, Tensor], None], needs: Needs) -> PreparedKernel:
    """The same from `run(a, b, c)`, which is called with tensors each time, and writes a @ b into
    c. They meet its `needs`, and no size is zero."""
    return prepared_matmul(lambda steps, a, b, c: steps.call(run, a, b, c), needs)
