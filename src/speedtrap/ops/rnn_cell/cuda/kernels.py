from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.rnn_cell.cuda.cell import bind, libraries
from speedtrap.toolchains.native import NativeProgram

KERNELS = [
    Kernel(
        op="rnn_cell",
        name="hopper",
        language="cuda",
        description="Fused, and spread over the whole card; the GEMM for a large batch",
        program=NativeProgram(libraries, bind),
        capability=HOPPER,
        rank=100,
        parent="fused",
        instructions=("HMMA", "UCGABAR_WAIT"),
    ),
]
