from typing import Any

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import SCALED
from speedtrap.ops.matmul.layouts import row_major
from speedtrap.ops.scaled_matmul.op import OP


def _prepare(steps: Steps, *operands: Any) -> None:
    a, b, scale_a, scale_b, _, c = operands
    if a.numel() == 0:
        return steps.zero(c)
    epilogue = Epilogue(scales=(steps.contiguous(scale_a), steps.contiguous(scale_b)))
    # Tensor cores cannot transpose fp8, so K must be contiguous in both.
    multiply(steps, row_major(steps, a), row_major(steps, b.mT).mT, c, epilogue)


KERNELS = [
    hopper_kernel(
        PreparedKernel(OP, _prepare),
        "The Hopper GEMM on fp8 tensor cores; every 128 products are added up in fp32",
        fusions=(SCALED,),
    )
]
