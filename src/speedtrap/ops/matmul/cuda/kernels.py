from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import multiply
from speedtrap.ops.matmul.cuda.problem import NONE
from speedtrap.ops.matmul.launch import Needs, as_matmul

KERNELS = [
    hopper_kernel(
        "matmul",
        "TMA, wgmma, warp specialisation and persistent clusters, tiled by a cost model",
        as_matmul(multiply, Needs(batches=True)),
        NONE,
        parent="hopper_v9",
    )
]
