from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from speedtrap.library import autocast
from speedtrap.library.functions.matmul import matmul
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.embed_matmul.launch import result_shape
from speedtrap.ops.linear.launch import as_rows


def embed_matmul(
    ids: Tensor, table: Tensor, weight: Tensor, *, kernel: str | None = None
) -> Tensor:
    """`table[ids] @ weight`, for int64 or int32 ids of any shape.

    As in torch.nn.Embedding, an id that is negative or past the table is an error: an IndexError
    on the CPU, and a device-side assertion on a GPU.
    """
    result: Tensor = _OP.call(kernel, (ids, table, weight))
    return result


def _gradients(
    wanted: Sequence[bool], grad: Tensor, ids: Tensor, table: Tensor, weight: Tensor
) -> list[Tensor | None]:
    ids, grad = ids.reshape(-1), as_rows(grad)
    of_table = None
    if wanted[1]:
        of_rows = matmul(grad, weight.mT)
        of_table = torch.ops.aten.embedding_dense_backward(of_rows, ids, table.shape[0], -1, False)
    return [None, of_table, matmul(embedding(ids, table).mT, grad) if wanted[2] else None]


_OP = Operator(
    "embed_matmul(Tensor ids, Tensor table, Tensor weight, str? kernel=None) -> Tensor",
    shaped(result_shape, like=1),
    Gradient(_gradients),
    autocast.narrow,
    lead=1,
)
