"""Rewrites operands that the tensor-core kernels cannot read as they are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.matmul.cuda.builds import REALIGN, SPLIT
from speedtrap.ops.matmul.layouts import COL, ROW, aligned_empty, order_of
from speedtrap.toolchains.structs import read_struct

TMA_ALIGN = 16
CACHE_LINE = 128
_ARGS = Path(__file__).with_name("lines_args.h"), "LinesArgs"


def _lines(x: TensorSpec, target: TensorSpec, unit: int) -> dict[str, Any]:
    """`Lines` of lines_args.h for a row-major x, with `unit` of its units to an element."""
    planes, plane_stride = (x.shape[0], x.strides[0]) if x.dim() == 3 else (1, 0)
    return {
        "source": x,
        "target": target,
        "width": x.shape[-1] * unit,
        "lines": x.shape[-2],
        "planes": planes,
        "line_stride": x.strides[-2] * unit,
        "plane_stride": plane_stride * unit,
        "pitch": target.strides[-2] * unit,
    }


def _row_major(steps: Steps, x: TensorSpec) -> tuple[TensorSpec, bool]:
    """x or its transpose, whichever has contiguous rows, and whether it is the transpose."""
    order = order_of(x)
    return (x.mT, True) if order == COL else (x if order == ROW else steps.contiguous(x), False)


def realign(
    steps: Steps, a: TensorSpec, b: TensorSpec, wanted: Sequence[bool]
) -> tuple[TensorSpec, TensorSpec]:
    """The operands, each copied if that is wanted, so that its lines start on cache lines."""
    results, jobs = [], []
    for x, copied in zip((a, b), wanted, strict=True):
        if copied:
            rows, transposed = _row_major(steps, x)
            copy = aligned_empty(steps, rows, ROW, CACHE_LINE)
            jobs.append(_lines(rows, copy, x.element_size()))
            x = copy.mT if transposed else copy
        results.append(x)
    if jobs:
        steps.run(REALIGN, read_struct(*_ARGS), operands=jobs)
    return results[0], results[1]


def split(steps: Steps, a: TensorSpec, b: TensorSpec) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    """Three planes of bf16 pieces for each fp32 matrix, and the flag of split.cu."""
    results, jobs = [], []
    for x in (a, b):
        rows, transposed = _row_major(steps, x)
        *batch, lines, width = rows.shape
        shape = (3 * (batch[0] if batch else 1), lines, width + -width % (CACHE_LINE // 2))
        pieces = steps.empty(shape, torch.bfloat16).narrow(-1, 0, width)
        jobs.append(_lines(rows, pieces, 1))
        results.append(pieces.mT if transposed else pieces)
    flag = steps.empty((1,), torch.int32)
    steps.run(SPLIT, read_struct(*_ARGS), operands=jobs, flag=flag)
    return results[0], results[1], flag
