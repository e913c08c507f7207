from functools import partial
from typing import Any

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.linear.launch import prepare_linear
from speedtrap.ops.linear.op import OP
from speedtrap.ops.matmul.cuda.declare import hopper_kernel, tf32_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import LINEAR, NONE
from speedtrap.ops.matmul.layouts import COL, order_of, row_major


def _record(
    steps: Steps,
    x: TensorSpec,
    weight: TensorSpec,
    bias: TensorSpec | None,
    activation: str | None,
    out: TensorSpec,
) -> None:
    x = row_major(steps, x) if order_of(x) == COL else x
    multiply(steps, x, weight.mT, out, Epilogue(bias, activation))


def _record_tf32(steps: Steps, *operands: Any) -> None:
    x, weight, bias, activation, out = operands
    x, weight = row_major(steps, x), row_major(steps, weight)
    multiply(steps, x, weight.mT, out, Epilogue(bias, activation), tf32=True)


KERNELS = [
    hopper_kernel(
        PreparedKernel(OP, partial(prepare_linear, _record)),
        "The Hopper GEMM, with bias and activation in its epilogue",
        fusions=(LINEAR, NONE),
    ),
    tf32_kernel(PreparedKernel(OP, partial(prepare_linear, _record_tf32)), (LINEAR, NONE)),
]
