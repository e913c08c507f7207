# mypy: allow-untyped-defs, allow-incomplete-defs
"""rms_norm of rows held whole; a longer one is read once to sum it and once to scale it."""

import triton
import triton.language as tl

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.rms_norm.op import OP
from speedtrap.ops.rowwise.launch import rows_of
from speedtrap.ops.rowwise.triton import launch_on_rows, own_rows, unit_settings
from speedtrap.toolchains.triton import TritonUnit


@triton.jit
def _write(out, values, weight, col, exists, cols):
    if weight is not None:
        values *= tl.load(weight + col, col < cols).to(tl.float32)
    tl.store(out + col, values.to(out.dtype.element_ty), exists & (col < cols))


@triton.jit
def rms_norm_rows(
    x, out, rows, cols, stride, weight, eps,
    ROWS: tl.constexpr, COLS: tl.constexpr, WHOLE: tl.constexpr,
):  # fmt: skip
    x, out, exists = own_rows(x, out, rows, cols, stride, ROWS)
    col = tl.arange(0, COLS)[None, :]
    if WHOLE:
        values = tl.load(x + col, exists & (col < cols), 0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / cols + eps)
        _write(out, values * scale, weight, col, exists, cols)
    else:
        squares = tl.zeros((ROWS, COLS), tl.float32)
        for done in range(0, cols, COLS):
            values = tl.load(x + done + col, col < cols - done, 0.0).to(tl.float32)
            squares += values * values
        scale = tl.rsqrt(tl.sum(squares, 1, keep_dims=True) / cols + eps)
        for done in range(0, cols, COLS):
            values = tl.load(x + done + col, col < cols - done).to(tl.float32)
            _write(out, values * scale, weight, done + col, exists, cols)


def _prepare(
    steps: Steps, x: TensorSpec, weight: TensorSpec | None, eps: float, out: TensorSpec
) -> None:
    weight = weight and steps.contiguous(weight)
    launch_on_rows(steps, rms_norm_rows, rows_of(steps, x, out), weight, float(eps))


rms_norm = PreparedKernel(OP, _prepare)


def units() -> list[TritonUnit]:
    types = {**dict.fromkeys(("x", "out", "weight"), "*bf16"), "eps": "fp32"}
    return [TritonUnit(rms_norm_rows, types, *settings) for settings in unit_settings()]
