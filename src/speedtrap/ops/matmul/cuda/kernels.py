from collections.abc import Callable
from typing import Any

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.cuda.builds import REALIGN, REDUCE, SIMT_GEMM, SPLIT
from speedtrap.ops.matmul.cuda.gemm import multiply
from speedtrap.ops.matmul.launch import Needs, as_matmul
from speedtrap.toolchains.native import NativeProgram


def _bind() -> Callable[..., Any]:
    return as_matmul(multiply, Needs(batches=True))


KERNELS = [
    Kernel(
        op="matmul",
        name="hopper",
        language="cuda",
        description="TMA, wgmma, warp specialisation, persistent clusters; tiled by a cost model",
        program=NativeProgram([REALIGN, REDUCE, SIMT_GEMM, SPLIT], _bind),
        capability=HOPPER,
        rank=100,
    ),
]
