from pathlib import Path

from speedtrap.ops.embed_matmul.op import OP
from speedtrap.ops.matmul.cpu.declare import blocked_kernel

KERNELS = [
    blocked_kernel(
        OP,
        Path(__file__).parent / "cpu" / "blocked.cpp",
        "Gathers a bounded number of rows at a time for the blocked matmul",
    ),
]
