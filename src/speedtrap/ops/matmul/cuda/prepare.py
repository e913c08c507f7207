"""Rewrites operands that the tensor-core kernels cannot read as they are."""

import struct
from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.ops.arguments import stream_of
from speedtrap.ops.matmul.cuda.builds import REALIGN, SPLIT
from speedtrap.ops.matmul.launch import COL, ROW, aligned_empty, order_of

TMA_ALIGN = 16
CACHE_LINE = 128
_LINES = struct.Struct("=2Q6q")
_REST = struct.Struct("=2Q")


def _lines(x: Tensor, to: Tensor, unit: int) -> bytes:
    """`Lines` of lines.cuh for a row-major x, with `unit` of its units to an element."""
    planes, plane_stride = (x.shape[0], x.stride(0)) if x.dim() == 3 else (1, 0)
    strides = (x.stride(-2) * unit, plane_stride * unit, to.stride(-2) * unit)
    return _LINES.pack(
        x.data_ptr(), to.data_ptr(), x.shape[-1] * unit, x.shape[-2], planes, *strides
    )


def _row_major(x: Tensor) -> tuple[Tensor, bool]:
    """x or its transpose, whichever has contiguous rows, and whether it is the transpose."""
    order = order_of(x)
    return (x.mT, True) if order == COL else (x if order == ROW else x.contiguous(), False)


def realign(a: Tensor, b: Tensor, wanted: Sequence[bool]) -> tuple[Tensor, Tensor]:
    """The operands, each copied if that is wanted, so that its lines start on cache lines."""
    results, jobs, alive = [], [], []
    for x, copied in zip((a, b), wanted, strict=True):
        if copied:
            rows, transposed = _row_major(x)
            copy = aligned_empty(rows, ROW, CACHE_LINE)
            jobs.append(_lines(rows, copy, x.element_size()))
            alive.append(rows)
            x = copy.mT if transposed else copy
        results.append(x)
    if jobs:
        REALIGN.call(b"".join(jobs).ljust(2 * _LINES.size, b"\0") + _REST.pack(0, stream_of(a)))
    return results[0], results[1]


def split(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Three planes of bf16 pieces for each fp32 matrix, and the flag of split.cu."""
    results, jobs, alive = [], [], []
    for x in (a, b):
        rows, transposed = _row_major(x)
        *batch, lines, width = rows.shape
        shape = (3 * (batch[0] if batch else 1), lines, width + -width % (CACHE_LINE // 2))
        pieces = x.new_empty(shape, dtype=torch.bfloat16)[..., :width]
        jobs.append(_lines(rows, pieces, 1))
        alive.append(rows)
        results.append(pieces.mT if transposed else pieces)
    flag = a.new_empty(1, dtype=torch.int32)
    SPLIT.call(b"".join(jobs) + _REST.pack(flag.data_ptr(), stream_of(a)))
    return results[0], results[1], flag
