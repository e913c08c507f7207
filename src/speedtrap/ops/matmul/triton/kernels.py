from speedtrap.core.dtypes import HALVES
from speedtrap.core.kernel import AMPERE_OR_LATER, HOPPER, Kernel
from speedtrap.toolchains.triton import TritonProgram

KERNELS = [
    Kernel(
        op="matmul",
        name="triton_tiled",
        language="triton",
        description="A program a tile, in grouped order, on tensor cores; autotuned",
        program=TritonProgram(f"{__package__}.tiled", "matmul"),
        capability=AMPERE_OR_LATER,
        rank=30,
        automatic=False,
        instructions=("HGMMA", "LDGSTS"),
    ),
    Kernel(
        op="matmul",
        name="triton_persistent",
        language="triton",
        description="A program a multiprocessor, with TMA loads and stores",
        program=TritonProgram(f"{__package__}.persistent", "matmul"),
        dtypes=HALVES,
        capability=HOPPER,
        rank=40,
        automatic=False,
        parent="triton_tiled",
        instructions=("HGMMA", "UTMALDG", "UTMASTG"),
    ),
]
