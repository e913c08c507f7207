from functools import partial

import torch

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import GATED
from speedtrap.ops.matmul.layouts import row_major
from speedtrap.ops.swiglu.launch import prepare_swiglu
from speedtrap.ops.swiglu.op import OP

_MOST_OUTPUTS = 1 << 22
"""Of one fp32 product. Each has two sums, which pass through memory: 32 MiB in all."""
_ROWS = 4096


def _gate(steps: Steps, x: TensorSpec, weight: TensorSpec, out: TensorSpec) -> None:
    multiply(steps, row_major(steps, x), row_major(steps, weight).mT, out, Epilogue(gated=True))


def _some_columns(steps: Steps, weight: TensorSpec, left: int, cols: int) -> TensorSpec:
    """The weight of those columns of the output: their gate rows, then their up rows."""
    n = weight.shape[0] // 2
    if cols == n:
        return weight
    part = steps.empty((2 * cols, weight.shape[1]), weight.dtype)
    for half in (0, 1):
        steps.copy(part.narrow(0, half * cols, cols), weight.narrow(0, half * n + left, cols))
    return part


def _record(steps: Steps, x: TensorSpec, weight: TensorSpec, out: TensorSpec) -> None:
    m, n = out.shape
    if x.dtype != torch.float32 or m * n <= _MOST_OUTPUTS:
        return _gate(steps, x, weight, out)
    cols = min(n, _MOST_OUTPUTS // min(m, _ROWS) // 64 * 64)
    rows = max(_ROWS, _MOST_OUTPUTS // cols)
    for left in range(0, n, cols):
        strip = out.narrow(1, left, cols)
        part = _some_columns(steps, weight, left, strip.shape[1])
        for top in range(0, m, rows):
            _gate(steps, x.narrow(0, top, rows), part, strip.narrow(0, top, rows))


KERNELS = [
    hopper_kernel(
        PreparedKernel(OP, partial(prepare_swiglu, _record)),
        "The Hopper GEMM on tiles that hold gate and up columns side by side",
        fusions=(GATED,),
    )
]
