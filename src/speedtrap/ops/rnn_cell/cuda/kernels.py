from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.rnn_cell.cuda.cell import CELL, COMBINE, LARGE_FP32, bind
from speedtrap.toolchains.native import NativeProgram

KERNELS = [
    Kernel(
        op="rnn_cell",
        name="hopper",
        language="cuda",
        description="Fused, and spread over the whole card; the GEMM for a large batch",
        program=NativeProgram([CELL, LARGE_FP32, COMBINE], bind),
        capability=HOPPER,
        rank=100,
        parent="fused",
        instructions=("HMMA", "UCGABAR_WAIT"),
    ),
]
