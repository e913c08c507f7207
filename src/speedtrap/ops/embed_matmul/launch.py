"""What every embed_matmul kernel shares: checking and flattening the ids."""

from collections.abc import Callable

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec


class BadId(UsageError, IndexError):
    """An id that is not a row of the table. A negative one never is."""


def _check_ids(ids: Tensor, rows: int) -> None:
    """Waits for the device, so it is for the CPU."""
    for extreme in map(int, ids.aminmax()):
        if not 0 <= extreme < rows:
            raise BadId(f"ids holds {extreme}, which is out of range for a table of {rows} rows")


def prepare_embed_matmul(
    record: Callable[..., None],
    steps: Steps,
    ids: TensorSpec,
    table: TensorSpec,
    weight: TensorSpec,
    out: TensorSpec,
) -> None:
    """`record` gets the other arguments with ids as a contiguous int64 vector, out as a matrix,
    and no size of zero. On a GPU its kernel must stop at an id that is not a row of the table."""
    rows, depth = table.shape
    if steps.device.type == "cpu" or rows == 0:
        steps.call(_check_ids, ids, rows)
    if rows == 0 or depth == 0:
        return steps.zero(out)
    ids = steps.contiguous(ids, torch.int64)
    record(steps, steps.flatten(ids, 0), table, weight, steps.flatten(out, 1))
