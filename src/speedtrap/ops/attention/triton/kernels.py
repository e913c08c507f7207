from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.attention.cuda.builds import DTYPES
from speedtrap.toolchains.triton import TritonProgram

KERNELS = [
    Kernel(
        op="attention",
        name="triton_flash",
        language="triton",
        description="A program a tile of queries, with an online softmax",
        program=TritonProgram(f"{__package__}.flash", "attention"),
        dtypes=DTYPES,
        capability=HOPPER,
        rank=30,
        automatic=False,
        instructions=("HGMMA",),
    )
]
