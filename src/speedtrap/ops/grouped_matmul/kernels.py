"""Baselines that are much faster than the loop of the baseline `torch`."""

from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.third_party import third_party_kernel
from speedtrap.ops.matmul.layouts import order_of
from speedtrap.toolchains.python import ModuleProgram


def torch_grouped_mm(x: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """It leaves any rows after the last group unwritten."""
    if not (order_of(x, 16) and order_of(weights, 16)):
        raise Unsupported("it needs lines that start on 16 bytes")
    return functional.grouped_mm(x, weights, offs=ends.int())


KERNELS = [
    Kernel(
        op="grouped_matmul",
        name="torch_grouped_mm",
        language="pytorch",
        description="torch._grouped_mm, which is CUTLASS's grouped GEMM",
        program=ModuleProgram(__name__, "torch_grouped_mm"),
        dtypes=("bf16",),
        capability=HOPPER,
        baseline=True,
        rank=3,
        author="PyTorch",
    ),
    # Only on request, since it takes one way of dealing out the rows.
    replace(
        third_party_kernel("grouped_matmul", "deep_gemm", "DeepGEMM", ["deep_gemm"], ("bf16",)),
        rank=0,
    ),
]
