"""Declares the kernels of a grouped product."""

from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.library.native import cpu_kernel
from speedtrap.ops.grouped_matmul.cuda.declare import hopper_kernel
from speedtrap.ops.grouped_matmul.product import GroupedProduct


def grouped_kernels(op: GroupedProduct) -> list[Kernel]:
    source = Path(__file__).parent / "cpu" / "blocked.cpp"
    return [
        cpu_kernel(op, "cpu_blocked", source, "The blocked matmul on each group"),
        hopper_kernel(op),
    ]
