import torch
from torch import Tensor

from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import SCALED
from speedtrap.ops.matmul.launch import row_major
from speedtrap.ops.scaled_matmul.launch import result_shape


def _scaled_matmul(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out_dtype: torch.dtype = torch.bfloat16
) -> Tensor:
    c = a.new_empty(result_shape(a, b, scale_a, scale_b, out_dtype), dtype=out_dtype)
    if a.numel() == 0 or b.numel() == 0:
        return c.zero_()
    with torch.cuda.device(a.device):
        scales = (scale_a.contiguous(), scale_b.contiguous())
        # Tensor cores cannot transpose fp8, so K must be contiguous in both.
        multiply(row_major(a), row_major(b.mT).mT, c, Epilogue(scales=scales))
    return c


KERNELS = [
    hopper_kernel(
        "scaled_matmul",
        "The Hopper GEMM on fp8 tensor cores; every 128 products are added up in fp32",
        _scaled_matmul,
        SCALED,
        dtypes=("fp8",),
    )
]
