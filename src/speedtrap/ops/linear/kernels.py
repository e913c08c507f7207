"""The strongest form of a linear layer that PyTorch offers."""

import torch
from torch import Tensor

from speedtrap.core.dtypes import HALVES
from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import Kernel
from speedtrap.ops.linear.launch import as_rows
from speedtrap.toolchains.python import ModuleProgram


def cublaslt_epilogue(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """cuBLASLt has only the tanh form of GELU. It stands in for the exact one, and is judged
    against the exact one: the two differ by less than 16-bit results can mostly show."""
    if bias is None or activation not in ("relu", "gelu", "gelu_tanh"):
        raise Unsupported("cuBLASLt's fused epilogue needs a bias, and ReLU or GELU")
    out = torch._addmm_activation(bias, as_rows(x), weight.mT, use_gelu=activation != "relu")
    return out.view(*x.shape[:-1], len(weight))


KERNELS = [
    Kernel(
        op="linear",
        name="cublaslt_epilogue",
        language="pytorch",
        description="cuBLASLt with bias and activation fused; its GELU is always the tanh form",
        program=ModuleProgram(__name__, "cublaslt_epilogue"),
        dtypes=HALVES,
        baseline=True,
        rank=3,
        author="NVIDIA",
    ),
]
