from pathlib import Path

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.elementwise.native import native_program
from speedtrap.toolchains.cuda import CudaLibrary

KERNELS = [
    Kernel(
        op="add",
        name="cuda_vector",
        language="cuda",
        description="Sixteen bytes a thread; the launch overlaps the kernel before",
        program=native_program(CudaLibrary(Path(__file__).with_name("vector.cu")), shortcut=True),
        capability=HOPPER,
        rank=100,
        instructions=("STG.E.128",),
    ),
]
