from torch import Tensor

from speedtrap.ops.linear.launch import as_linear
from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import LINEAR
from speedtrap.ops.matmul.launch import COL, order_of, row_major


def _run(
    x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None, out: Tensor
) -> None:
    x = row_major(x) if order_of(x) == COL else x
    multiply(x, weight.mT, out, Epilogue(bias, activation))


KERNELS = [
    hopper_kernel(
        "linear",
        "The Hopper GEMM, with bias and activation in its epilogue",
        as_linear(_run),
        LINEAR,
    )
]
