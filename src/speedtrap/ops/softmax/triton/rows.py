# mypy: allow-untyped-defs, allow-incomplete-defs
"""Softmax of rows held whole; a longer one keeps a running maximum and sum, then is read again."""

import triton
import triton.language as tl

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.rowwise.launch import rows_of
from speedtrap.ops.rowwise.triton import launch_on_rows, own_rows, unit_settings
from speedtrap.ops.softmax.op import OP
from speedtrap.toolchains.triton import TritonUnit

_LOWEST = tl.constexpr(-3.4028234663852886e38)
"""A running maximum starts here and not at -inf, so that a masked stretch sums to 0, not NaN."""


@triton.jit
def softmax_rows(
    x, out, rows, cols, stride, ROWS: tl.constexpr, COLS: tl.constexpr, WHOLE: tl.constexpr
):
    x, out, exists = own_rows(x, out, rows, cols, stride, ROWS)
    col = tl.arange(0, COLS)[None, :]
    if WHOLE:
        inside = exists & (col < cols)
        values = tl.load(x + col, inside, -float("inf")).to(tl.float32)
        powers = tl.exp(values - tl.max(values, 1, keep_dims=True))
        result = powers * (1 / tl.sum(powers, 1, keep_dims=True))
        tl.store(out + col, result.to(out.dtype.element_ty), inside)
    else:
        most, total = tl.full((ROWS, 1), _LOWEST, tl.float32), tl.zeros((ROWS, 1), tl.float32)
        for done in range(0, cols, COLS):
            values = tl.load(x + done + col, col < cols - done, -float("inf")).to(tl.float32)
            raised = tl.maximum(most, tl.max(values, 1, keep_dims=True))
            added = tl.sum(tl.exp(values - raised), 1, keep_dims=True)
            most, total = raised, total * tl.exp(most - raised) + added
        for done in range(0, cols, COLS):
            values = tl.load(x + done + col, col < cols - done).to(tl.float32)
            result = tl.exp(values - most) * (1 / total)
            tl.store(out + done + col, result.to(out.dtype.element_ty), col < cols - done)


def _prepare(steps: Steps, x: TensorSpec, out: TensorSpec) -> None:
    launch_on_rows(steps, softmax_rows, rows_of(steps, x, out))


softmax = PreparedKernel(OP, _prepare)


def units() -> list[TritonUnit]:
    types = dict.fromkeys(("x", "out"), "*bf16")
    return [TritonUnit(softmax_rows, types, *settings) for settings in unit_settings()]
