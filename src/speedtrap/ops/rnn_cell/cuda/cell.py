"""The library's rnn_cell on Hopper: cell.cu for a small batch, a GEMM for a large one."""

from math import ceil
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.dtypes import FLOATS, dtype_name
from speedtrap.library.steps import Steps
from speedtrap.ops.matmul.cuda.builds import builds_for
from speedtrap.ops.matmul.cuda.card import card_of
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import LINEAR, NONE
from speedtrap.ops.rnn_cell.launch import Cell, cell_of
from speedtrap.ops.rnn_cell.op import OP
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.nvrtc import CubinFamily

_CELL, _LARGE_FP32, _COMBINE = (
    CubinFamily(Path(__file__).with_name(f"{it}.cu")) for it in ("cell", "large_fp32", "combine")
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
    passes, size = ceil(cell.x.shape[0] / _TILE_ROWS), cell.x.element_size()
    weight_bytes = (cell.i2h_weight.numel() + cell.h2o_weight.numel()) * size
    return passes <= 2 or passes * weight_bytes <= _MOST_REREAD_BYTES[size]


def _splits_in_registers(cell: Cell, device: torch.device) -> bool:
    """Whether large_fp32.cu can take the cell, and is faster than the GEMM by a rough estimate."""
    matrices = cell.x, cell.hidden, cell.i2h_weight, cell.h2o_weight
    aligned = not any(it.data_ptr() % 16 or (it.strides[0] | it.shape[1]) % 4 for it in matrices)
    if cell.x.dtype != torch.float32 or not aligned:
        return False
    batch, places = cell.x.shape[0], card_of(device.index).multiprocessors
    own_us, gemm_us = 0.0, 60.0
    for units, depth in (cell.i2h_weight.shape, cell.h2o_weight.shape):
        waves = ceil(ceil(batch / _LARGE_TILE) * ceil(units / _LARGE_TILE) / places)
        own_us += waves * depth * _TILE_US_A_COLUMN
        gemm_us += units * depth * (_SPLIT_US_A_WEIGHT + batch * _GEMM_US_A_PRODUCT)
    return own_us < gemm_us


def _on_gemm(steps: Steps, cell: Cell) -> None:
    """x and hidden each meet their own columns of the weight, so nothing is concatenated."""
    (batch, inputs), units = cell.x.shape, cell.hidden.shape[1]
    rows = max(1, _WORKSPACE_BYTES // (8 * units))
    weights, combine = cell.i2h_weight.mT, _COMBINE.get(DTYPE=dtype_name(cell.x.dtype))
    for top in range(0, batch, rows):
        x, hidden, state = (
            it.narrow(0, top, rows) for it in (cell.x, cell.hidden, cell.new_hidden)
        )
        products = steps.empty((2, *state.shape), torch.float32)
        multiply(steps, x, weights.narrow(0, 0, inputs), products[0])
        multiply(steps, hidden, weights.narrow(0, inputs, units), products[1])
        part = cell._replace(x=x, hidden=hidden, new_hidden=state)
        steps.run(combine, OP.args, **part.fields(), workspace=products)
    multiply(steps, cell.new_hidden, cell.h2o_weight.mT, cell.output, Epilogue(cell.h2o_bias))


def prepare(steps: Steps, *operands: Any) -> None:
    cell = cell_of(steps, *operands)
    if _is_small(cell):
        steps.run(_CELL.get(DTYPE=dtype_name(cell.x.dtype)), OP.args, **cell.fields())
    elif _splits_in_registers(cell, steps.device):
        steps.run(_LARGE_FP32.get(), OP.args, **cell.fields())
    else:
        _on_gemm(steps, cell)


def cubins() -> list[Binary]:
    own = [family.get(DTYPE=dtype) for family in (_CELL, _COMBINE) for dtype in FLOATS]
    sums = builds_for(NONE, [(it, "fp32") for it in FLOATS], [("row", "col")])
    outputs = builds_for(LINEAR, [(it, it) for it in FLOATS], [("row", "col")])
    plain = builds_for(NONE, [(it, it) for it in FLOATS], [("row", "col")])  # With no bias.
    return [*own, _LARGE_FP32.get(), *sums, *outputs, *plain]
