from pathlib import Path

from speedtrap.library.native import cpu_kernel
from speedtrap.ops.rnn_cell.op import OP

KERNELS = [
    cpu_kernel(
        OP,
        "cpu_layers",
        Path(__file__).parent / "cpu" / "layers.cpp",
        "Dot products for a small batch, the blocked matmul for a large one",
    ),
]
