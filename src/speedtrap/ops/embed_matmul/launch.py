"""What every embed_matmul kernel shares: validation, and flattening the ids."""

from collections.abc import Callable

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.arguments import check_alike, check_tensor
from speedtrap.ops.linear.launch import as_rows

Run = Callable[[Tensor, Tensor, Tensor, Tensor], None]
"""`run(ids, table, weight, out)`: ids is a contiguous int64 vector, out a contiguous matrix, and
no size is zero. On a GPU the kernel itself must stop at an id that is not a row of the table."""


class BadId(UsageError, IndexError):
    """An id that is not a row of the table. A negative one never is."""


def result_shape(ids: Tensor, table: Tensor, weight: Tensor) -> tuple[int, ...]:
    """The shape of the output, or an error that names the argument at fault. Reads no id."""
    check_tensor("ids", ids)
    check_alike(table=table, weight=weight)
    if ids.dtype not in (torch.int64, torch.int32):
        raise UsageError(f"ids has dtype {ids.dtype}; use int64 or int32")
    if ids.device != table.device:
        raise UsageError(f"ids is on device {ids.device}, but table on {table.device}")
    for name, x in (("table", table), ("weight", weight)):
        if x.dim() != 2:
            raise UsageError(f"{name} must have 2 dimensions, but has shape {[*x.shape]}")
    if table.shape[1] != weight.shape[0]:
        raise UsageError(
            f"weight has {weight.shape[0]} rows, but table has {table.shape[1]} columns "
            f"(shapes {[*table.shape]} and {[*weight.shape]})"
        )
    return (*ids.shape, weight.shape[1])


def check_ids(ids: Tensor, rows: int) -> None:
    """Waits for the device, so it is for the CPU."""
    for extreme in map(int, ids.aminmax() if ids.numel() else ()):
        if not 0 <= extreme < rows:
            raise BadId(f"ids holds {extreme}, which is out of range for a table of {rows} rows")


def as_embed_matmul(run: Run) -> Callable[..., Tensor]:
    """The whole op from a kernel that takes only a vector of ids, and no empty operand."""

    def embed_matmul(ids: Tensor, table: Tensor, weight: Tensor) -> Tensor:
        shape = result_shape(ids, table, weight)
        if ids.is_cuda and ids.get_device() != torch.cuda.current_device():
            with torch.cuda.device(ids.device):
                return embed_matmul(ids, table, weight)
        if not ids.is_cuda or table.shape[0] == 0:
            check_ids(ids, table.shape[0])
        out = table.new_empty(shape)
        if table.shape[1] == 0 or out.numel() == 0:
            return out.zero_()
        run(ids.long().contiguous().view(-1), table, weight, as_rows(out))
        return out

    return embed_matmul
