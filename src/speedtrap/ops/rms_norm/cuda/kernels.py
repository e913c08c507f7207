from pathlib import Path

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.rms_norm.native import native_program
from speedtrap.toolchains.cuda import CudaLibrary

KERNELS = [
    Kernel(
        op="rms_norm",
        name="cuda_rows",
        language="cuda",
        description="Reads each row once, into the registers of a warp, a block or a cluster",
        program=native_program(CudaLibrary(Path(__file__).with_name("rows.cu"))),
        capability=HOPPER,
        rank=100,
        instructions=("STG.E.128", "UCGABAR_WAIT", "STAS"),
    ),
]
