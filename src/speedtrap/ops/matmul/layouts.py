"""How matrices lie in memory, and the copies that turn any operands into ones a kernel can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from speedtrap.library.op import LibraryOp
from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec

Multiply = Callable[[Steps, TensorSpec, TensorSpec, TensorSpec], None]
"""Records the steps that write a @ b into c. The operands meet the kernel's `Needs`, and no size
is zero."""

ROW, COL = "row", "col"


@dataclass(frozen=True)
class Needs:
    """The operands that a kernel takes as they are. Others are copied, and the copy is timed."""

    a: tuple[str, ...] = ()
    """`ROW` for row-major, `COL` for column-major; empty for any strides."""
    b: tuple[str, ...] = ()
    align: int = 1
    """Bytes that the address and the leading strides of a and b must be multiples of."""
    align_c: int = 1
    """The same for c, which is always row-major."""
    batches: bool = False
    """Whether it takes 3-D operands. If not, it is called once for each matrix."""


TMA = Needs(a=(ROW,), b=(ROW, COL), align=16, align_c=16)
"""What a typical kernel on the tensor memory accelerator needs."""


def order_of(x: Tensor | TensorSpec, align: int = 1) -> str | None:
    """`ROW` or `COL` if that is how x lies, with lines aligned and not overlapping."""
    *outer, row_stride, col_stride = x.stride()
    size = x.element_size()
    if x.data_ptr() % align or any(stride * size % align for stride in outer):
        return None
    if col_stride == 1 and row_stride >= x.shape[-1] and row_stride * size % align == 0:
        return ROW
    if row_stride == 1 and col_stride >= x.shape[-2] and col_stride * size % align == 0:
        return COL
    return None


def aligned_empty(steps: Steps, like: TensorSpec, order: str, align: int) -> TensorSpec:
    """A buffer of the same shape, whose lines are padded to `align` bytes."""
    if order == COL:
        return aligned_empty(steps, like.mT, ROW, align).mT
    *outer, cols = like.shape
    padding = -cols % max(1, align // like.element_size())
    return steps.empty((*outer, cols + padding), like.dtype).narrow(-1, 0, cols)


def row_major(steps: Steps, x: TensorSpec) -> TensorSpec:
    """x, or a copy of it, whose order is `ROW` and whose transpose's is `COL`. With a dimension of
    size 1, even a contiguous tensor can have strides that read as the other order."""
    if order_of(x) == ROW and order_of(x.mT) == COL:
        return x
    return steps.copy(aligned_empty(steps, x, ROW, 16), x)


def conform(steps: Steps, x: TensorSpec, orders: tuple[str, ...], align: int) -> TensorSpec:
    """x, or a copy of it, in one of these orders."""
    if not orders or order_of(x, align) in orders:
        return x
    current = order_of(x)  # Keeping it makes the copy a straight one.
    return steps.copy(
        aligned_empty(steps, x, current if current in orders else orders[0], align), x
    )


def product_fields(a: Any, b: Any, c: Any, batch: int | None = None) -> dict[str, Any]:
    """`MatmulArgs` for matrices or 3-D batches. `batch` is that of c unless given."""
    m, n = c.shape[-2:]
    count = batch or (c.shape[0] if c.dim() == 3 else 1)
    matrices = {"a": matrix_fields(a), "b": matrix_fields(b), "c": matrix_fields(c)}
    return {**matrices, "m": m, "n": n, "k": a.shape[-1], "batch": count, "dtype": c.dtype}


def matrix_fields(x: Tensor | TensorSpec) -> dict[str, Any]:
    """`Matrix` of args.h."""
    *_, batch_stride, row_stride, col_stride = 0, *x.stride()
    strides = {"row_stride": row_stride, "col_stride": col_stride, "batch_stride": batch_stride}
    return {"data": x, **strides}


def _each_matrix(kernel: PreparedKernel, a: Tensor, b: Tensor, c: Tensor) -> None:
    for index in range(len(c)):
        kernel(a[index], b[index], out=c[index])


def prepare_product(
    op: LibraryOp[Any],
    multiply: Multiply,
    needs: Needs,
    steps: Steps,
    a: TensorSpec,
    b: TensorSpec,
    c: TensorSpec,
) -> None:
    """The whole of matmul, from a kernel that handles only operands that meet its `needs`."""
    if a.shape[-1] == 0:
        return steps.zero(c)
    if b.dim() == 2:
        a, c = steps.flatten(a, 1), steps.flatten(c, 1)
    else:
        a, b, c = (steps.flatten(x.expand((*c.shape[:-2], *x.shape[-2:])), 2) for x in (a, b, c))
    if c.dim() == 3 and not needs.batches:
        for_one = PreparedKernel(op, partial(prepare_product, op, multiply, needs), steps.alignment)
        return steps.call(_each_matrix, for_one, a, b, c)
    a, b = conform(steps, a, needs.a, needs.align), conform(steps, b, needs.b, needs.align)
    if order_of(c, needs.align_c) == ROW:
        multiply(steps, a, b, c)
    else:
        staged = aligned_empty(steps, c, ROW, needs.align_c)
        multiply(steps, a, b, staged)
        steps.copy(c, staged)
