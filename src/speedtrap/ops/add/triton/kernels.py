from speedtrap.core.kernel import AMPERE_OR_LATER, Kernel
from speedtrap.toolchains.triton import TritonProgram

KERNELS = [
    Kernel(
        op="add",
        name="triton_blocks",
        language="triton",
        description="A program a block of the result; up to four axes of strides",
        program=TritonProgram(f"{__package__}.blocks", "add"),
        capability=AMPERE_OR_LATER,
        rank=30,
        automatic=False,
        instructions=("STG.E.128",),
    ),
]
