from speedtrap.ops.matmul.cuda.declare import hopper_kernel
from speedtrap.ops.matmul.cuda.gemm import multiply
from speedtrap.ops.matmul.cuda.problem import NONE
from speedtrap.ops.matmul.launch import Needs, prepared_matmul

KERNELS = [
    hopper_kernel(
        prepared_matmul(multiply, Needs(batches=True)),
        "TMA, wgmma, warp specialisation and persistent clusters, tiled by a cost model",
        fusions=(NONE,),
        parent="hopper_v9",
    )
]
