from speedtrap.core.kernel import AMPERE_OR_LATER, Kernel
from speedtrap.toolchains.triton import TritonProgram

KERNELS = [
    Kernel(
        op="softmax",
        name="triton_rows",
        language="triton",
        description="A program a row or a few; a row too long for registers is read twice",
        program=TritonProgram(f"{__package__}.rows", "softmax"),
        capability=AMPERE_OR_LATER,
        rank=30,
        instructions=("STG.E.128",),
    ),
]
