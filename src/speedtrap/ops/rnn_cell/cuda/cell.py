"""The library's rnn_cell on Hopper: cell.cu for a small batch, a GEMM for a large one."""

from math import ceil
from pathlib import Path

import torch

from speedtrap.core.dtypes import FLOATS
from speedtrap.ops.rnn_cell.launch import Cell, Function, as_rnn_cell
from speedtrap.ops.rnn_cell.native import pack
from speedtrap.ops.rnn_cell.shortcut import with_shortcut
from speedtrap.toolchains.cuda import CudaLibrary

CELL, LARGE_FP32, COMBINE = (
    CudaLibrary(Path(__file__).with_name(f"{it}.cu")) for it in ("cell", "large_fp32", "combine")
)

_TILE_ROWS, _LARGE_TILE = 8, 128
_TILE_US_A_COLUMN, _SPLIT_US_A_WEIGHT, _GEMM_US_A_PRODUCT = 0.064, 4.5e-6, 1.9e-8
_MOST_REREAD_BYTES = {2: 1 << 26, 4: 1 << 28}
"""By the size of an element: the GEMM has to split fp32 operands first."""
_WORKSPACE_BYTES = 1 << 25


def _is_small(cell: Cell) -> bool:
    """cell.cu reads the weights once for each 8 rows; the GEMM costs four launches or more."""
    if 0 in (*cell.x.shape, *cell.h2o_weight.shape):
        return True
    passes = ceil(len(cell.x) / _TILE_ROWS)
    weight_bytes = cell.i2h_weight.nbytes + cell.h2o_weight.nbytes
    return passes <= 2 or passes * weight_bytes <= _MOST_REREAD_BYTES[cell.x.element_size()]


def _splits_in_registers(cell: Cell) -> bool:
    """Whether large_fp32.cu can take the cell, and is faster than the GEMM by a rough estimate."""
    matrices = cell.x, cell.hidden, cell.i2h_weight, cell.h2o_weight
    aligned = not any(it.data_ptr() % 16 or (it.stride(0) | it.shape[1]) % 4 for it in matrices)
    if cell.x.dtype != torch.float32 or not aligned:
        return False
    batch, places = (
        len(cell.x),
        torch.cuda.get_device_properties(cell.x.device).multi_processor_count,
    )
    own_us, gemm_us = 0.0, 60.0
    for units, depth in (cell.i2h_weight.shape, cell.h2o_weight.shape):
        waves = ceil(ceil(batch / _LARGE_TILE) * ceil(units / _LARGE_TILE) / places)
        own_us += waves * depth * _TILE_US_A_COLUMN
        gemm_us += units * depth * (_SPLIT_US_A_WEIGHT + batch * _GEMM_US_A_PRODUCT)
    return own_us < gemm_us


def _on_gemm(cell: Cell) -> None:
    """x and hidden each meet their own columns of the weight, so nothing is concatenated."""
    from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply

    (batch, inputs), units = cell.x.shape, cell.hidden.shape[1]
    rows = max(1, _WORKSPACE_BYTES // (8 * units))
    weights = cell.i2h_weight.mT
    for top in range(0, batch, rows):
        x, hidden, state = (it[top : top + rows] for it in (cell.x, cell.hidden, cell.new_hidden))
        products = state.new_empty((2, *state.shape), dtype=torch.float32)
        multiply(x, weights[:inputs], products[0])
        multiply(hidden, weights[inputs:], products[1])
        COMBINE.call(pack(cell._replace(x=x, hidden=hidden, new_hidden=state), products))
        del products
    multiply(cell.new_hidden, cell.h2o_weight.mT, cell.output, Epilogue(cell.h2o_bias))


def _run(cell: Cell) -> None:
    if _is_small(cell):
        CELL.call(pack(cell))
    elif _splits_in_registers(cell):
        LARGE_FP32.call(pack(cell))
    else:
        _on_gemm(cell)


def libraries() -> list[CudaLibrary]:
    from speedtrap.ops.matmul.cuda.builds import builds_for
    from speedtrap.ops.matmul.cuda.problem import LINEAR, NONE

    sums = builds_for(NONE, [(it, "fp32") for it in FLOATS], [("row", "col")])
    outputs = builds_for(LINEAR, [(it, it) for it in FLOATS], [("row", "col")])
    plain = builds_for(NONE, [(it, it) for it in FLOATS], [("row", "col")])  # With no bias.
    return list(dict.fromkeys([CELL, LARGE_FP32, COMBINE, *sums, *outputs, *plain]))


def bind() -> Function:
    return with_shortcut(as_rnn_cell(_run), CELL.call, _is_small)
