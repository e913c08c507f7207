from torch import Tensor

from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import GATED
from speedtrap.ops.matmul.launch import row_major
from speedtrap.ops.swiglu.launch import as_swiglu
from speedtrap.ops.swiglu.tiles import in_tiles

_GATE = Epilogue(gated=True)


def _run(x: Tensor, weight: Tensor, out: Tensor) -> None:
    multiply(row_major(x), row_major(weight).mT, out, _GATE)


KERNELS = [
    hopper_kernel(
        "swiglu",
        "The Hopper GEMM on tiles that hold gate and up columns side by side",
        as_swiglu(in_tiles(_run)),
        GATED,
    )
]
