from speedtrap.core.dtypes import HALVES
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.toolchains.gluon import GluonProgram

KERNELS = [
    Kernel(
        op="matmul",
        name="gluon_hopper",
        language="gluon",
        description="Persistent and warp-specialised, with TMA and wgmma",
        program=GluonProgram(f"{__package__}.launch", f"{__package__}.gemm", "matmul"),
        dtypes=HALVES,
        capability=HOPPER,
        rank=16,
        automatic=False,
        instructions=("HGMMA", "UTMALDG", "UTMASTG"),
    ),
]
