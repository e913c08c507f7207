"""Calls a native rnn_cell kernel: packs the struct of args.h."""

import struct
from collections.abc import Callable

import torch
from torch import Tensor

from speedtrap.ops.arguments import FLOAT_CODES, stream_of
from speedtrap.ops.rnn_cell.launch import Cell, as_rnn_cell
from speedtrap.toolchains.native import Library, NativeProgram

ADDRESSES = struct.Struct("9Q")
"""The start of `RnnCellArgs`: the tensors of a `Cell`, and the stream."""
_LAYOUT = struct.Struct("8q2iQ")


def pack_layout(cell: Cell, workspace: Tensor | None = None) -> bytes:
    """The rest of `RnnCellArgs`."""
    strides = (it.stride(0) for it in (cell.x, cell.hidden, cell.i2h_weight, cell.h2o_weight))
    sizes = *cell.x.shape, cell.hidden.shape[1], cell.output.shape[1]
    how = FLOAT_CODES[cell.x.dtype], torch.get_num_threads()
    return _LAYOUT.pack(*sizes, *strides, *how, 0 if workspace is None else workspace.data_ptr())


def pack(cell: Cell, workspace: Tensor | None = None) -> bytes:
    pointers = (0 if it is None else it.data_ptr() for it in cell)
    return ADDRESSES.pack(*pointers, stream_of(cell.x)) + pack_layout(cell, workspace)


def native_program(
    library: Library, make_workspace: Callable[[Cell], Tensor] | None = None
) -> NativeProgram:
    def run(cell: Cell) -> None:
        workspace = make_workspace(cell) if make_workspace else None
        library.call(pack(cell, workspace))

    return NativeProgram([library], lambda: as_rnn_cell(run))
