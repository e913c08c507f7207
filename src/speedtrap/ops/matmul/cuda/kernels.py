from functools import partial

from speedtrap.core.kernel import Kernel
from speedtrap.ops.matmul.cuda.declare import hopper_kernel, tf32_kernel
from speedtrap.ops.matmul.cuda.gemm import multiply
from speedtrap.ops.matmul.cuda.problem import NONE
from speedtrap.ops.matmul.launch import COL, ROW, Needs, prepared_matmul
from speedtrap.toolchains.python import ModuleProgram

KERNELS = [
    hopper_kernel(
        prepared_matmul(multiply, Needs(batches=True)),
        "TMA, wgmma, warp specialisation and persistent clusters, tiled by a cost model",
        fusions=(NONE,),
        parent="hopper_v9",
    ),
    tf32_kernel(
        prepared_matmul(partial(multiply, tf32=True), Needs((ROW,), (ROW, COL), 16, batches=True)),
        fusions=(NONE,),
    ),
    Kernel(
        op="matmul",
        name="torch_tf32",
        language="pytorch",
        description="cuBLAS through PyTorch, with TF32 allowed",
        program=ModuleProgram(f"{__package__}.cublas_tf32", "matmul"),
        dtypes=("fp32",),
        precision="tf32",
        baseline=True,
        author="PyTorch",
    ),
]
