from pathlib import Path

from speedtrap.library.native import cpu_kernel
from speedtrap.ops.swiglu.op import OP

KERNELS = [
    cpu_kernel(
        OP,
        "cpu_blocked",
        Path(__file__).parent / "cpu" / "blocked.cpp",
        "Two blocked matmuls a slab, gated in fp32",
    ),
]
