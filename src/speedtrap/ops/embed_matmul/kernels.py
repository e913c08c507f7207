from pathlib import Path

from speedtrap.library.native import cpu_kernel
from speedtrap.ops.embed_matmul.op import OP

KERNELS = [
    cpu_kernel(
        OP,
        "cpu_blocked",
        Path(__file__).parent / "cpu" / "blocked.cpp",
        "Gathers a bounded number of rows at a time for the blocked matmul",
    ),
]
