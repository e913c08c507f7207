"""The CPU kernel, and the strongest form of a linear layer that PyTorch offers."""

from pathlib import Path

from torch import Tensor

from speedtrap.core.dtypes import HALVES
from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import Kernel
from speedtrap.library.arguments import as_rows
from speedtrap.ops.linear.op import OP
from speedtrap.ops.matmul.cpu.declare import blocked_kernel
from speedtrap.toolchains.python import ModuleProgram
from speedtrap.torch_internals import addmm_activation


def cublaslt_epilogue(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """cuBLASLt has only the tanh form of GELU. It stands in for the exact one, and is judged
    against the exact one: the two differ by less than 16-bit results can mostly show."""
    if bias is None or activation not in ("relu", "gelu", "gelu_tanh"):
        raise Unsupported("cuBLASLt's fused epilogue needs a bias, and ReLU or GELU")
    out = addmm_activation(bias, as_rows(x), weight.mT, use_gelu=activation != "relu")
    return out.view(*x.shape[:-1], len(weight))


KERNELS = [
    blocked_kernel(
        OP,
        Path(__file__).parent / "cpu" / "blocked.cpp",
        "The blocked matmul, with bias and activation applied to its fp32 sums",
    ),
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
