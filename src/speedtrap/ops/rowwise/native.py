"""Packs the struct of args.h."""

import struct

import torch
from torch import Tensor

from speedtrap.ops.arguments import FLOAT_CODES, stream_of

_ROWS = struct.Struct("2Q3qQ2i")


def pack(x: Tensor, out: Tensor, rows: int, cols: int, stride: int) -> bytes:
    """`RowArgs`."""
    how = stream_of(x), FLOAT_CODES[x.dtype], torch.get_num_threads()
    return _ROWS.pack(x.data_ptr(), out.data_ptr(), rows, cols, stride, *how)
