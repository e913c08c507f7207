from pathlib import Path

from speedtrap.ops.matmul.cpu.declare import blocked_kernel
from speedtrap.ops.swiglu.op import OP

KERNELS = [
    blocked_kernel(
        OP,
        Path(__file__).parent / "cpu" / "blocked.cpp",
        "Two blocked matmuls a slab, gated in fp32",
    ),
]
