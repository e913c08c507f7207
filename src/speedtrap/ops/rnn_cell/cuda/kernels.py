from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.ops.matmul.cuda.builds import LISTING
from speedtrap.ops.rnn_cell.cuda.cell import cubins, prepare
from speedtrap.ops.rnn_cell.op import OP

KERNELS = [
    Kernel(
        op="rnn_cell",
        name="hopper",
        language="cuda",
        description="Fused, and spread over the whole card; the GEMM for a large batch",
        program=prepared_program(OP, prepare, cubins, LISTING),
        capability=HOPPER,
        rank=100,
        parent="fused",
        instructions=("HMMA", "UCGABAR_WAIT"),
    ),
]
