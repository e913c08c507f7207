"""Packs the struct of args.h."""

import struct

from torch import Tensor

from speedtrap.ops.matmul import native as matmul

_LOOKUP = struct.Struct("=Qq")


def pack(ids: Tensor, table: Tensor, weight: Tensor, out: Tensor) -> bytes:
    """`EmbedMatmulArgs`, for a vector of int64 ids and a matrix out."""
    return matmul.pack(table, weight, out) + _LOOKUP.pack(ids.data_ptr(), table.shape[0])
