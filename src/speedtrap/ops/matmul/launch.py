"""What every matmul kernel shares: validation, and turning any operands into ones it can take."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.arguments import check_alike, check_out

Run = Callable[[Tensor, Tensor, Tensor], None]
"""Writes a @ b into c. The operands meet the kernel's `Needs`, and no size is zero."""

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


def result_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    """The shape of a @ b, or an error that names the argument at fault."""
    check_alike(a=a, b=b)
    for name, x in (("a", a), ("b", b)):
        if x.dim() < 2:
            raise UsageError(f"{name} must have at least 2 dimensions, but has shape {[*x.shape]}")
    if a.shape[-1] != b.shape[-2]:
        raise UsageError(
            f"b has {b.shape[-2]} rows, but a has {a.shape[-1]} columns "
            f"(shapes {[*a.shape]} and {[*b.shape]})"
        )
    if b.dim() == 2:
        return (*a.shape[:-1], b.shape[1])
    try:
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except RuntimeError:
        raise UsageError(
            f"the batch dimensions of b, {[*b.shape[:-2]]}, do not broadcast with those of a, "
            f"{[*a.shape[:-2]]}"
        ) from None
    return (*batch, a.shape[-2], b.shape[-1])


def order_of(x: Tensor, align: int = 1) -> str | None:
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


def aligned_empty(like: Tensor, order: str, align: int) -> Tensor:
    """An uninitialised tensor of the same shape, whose lines are padded to `align` bytes."""
    if order == COL:
        return aligned_empty(like.mT, ROW, align).mT
    step = max(1, align // like.element_size())
    cols = like.shape[-1]
    return like.new_empty(*like.shape[:-1], -(-cols // step) * step)[..., :cols]


def row_major(x: Tensor) -> Tensor:
    """x, or a copy of it, whose order is `ROW` and whose transpose's is `COL`. With a dimension of
    size 1, even a contiguous tensor can have strides that read as the other order."""
    if order_of(x) == ROW and order_of(x.mT) == COL:
        return x
    return aligned_empty(x, ROW, 16).copy_(x)


def _conform(x: Tensor, orders: tuple[str, ...], align: int) -> Tensor:
    if not orders or order_of(x, align) in orders:
        return x
    current = order_of(x)  # Keeping it makes the copy a straight one.
    return aligned_empty(x, current if current in orders else orders[0], align).copy_(x)


def _multiply(run: Run, needs: Needs, a: Tensor, b: Tensor, c: Tensor) -> None:
    if c.dim() == 3 and not needs.batches:
        for index in range(len(c)):
            _multiply(run, needs, a[index], b[index], c[index])
        return
    a, b = _conform(a, needs.a, needs.align), _conform(b, needs.b, needs.align)
    if order_of(c, needs.align_c) == ROW:
        run(a, b, c)
    else:
        staged = aligned_empty(c, ROW, needs.align_c)
        run(a, b, staged)
        c.copy_(staged)


def _multiply_batches(run: Run, needs: Needs, a: Tensor, b: Tensor, c: Tensor) -> None:
    """`c` is contiguous."""
    if b.dim() == 2:
        _multiply(run, needs, a.reshape(-1, a.shape[-1]), b, c.view(-1, c.shape[-1]))
    else:
        a, b = (x.expand(*c.shape[:-2], -1, -1).flatten(0, -3) for x in (a, b))
        _multiply(run, needs, a, b, c.flatten(0, -3))


def as_matmul(run: Run, needs: Needs) -> Callable[..., Tensor]:
    """The whole op, `matmul(a, b, out=None)`, from a kernel that handles only tidy operands."""

    def matmul(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        if a.is_cuda and a.get_device() != torch.cuda.current_device():
            with torch.cuda.device(a.device):
                return matmul(a, b, out)
        shape = result_shape(a, b)
        if out is not None:
            check_out(out, shape, a=a, b=b)
        c = out if out is not None and out.is_contiguous() else a.new_empty(shape)
        if a.shape[-1] == 0 or c.numel() == 0:
            c.zero_()
        elif c.dim() == 2:
            _multiply(run, needs, a, b, c)
        else:
            _multiply_batches(run, needs, a, b, c)
        return c if out is None or out is c else out.copy_(c)

    return matmul
