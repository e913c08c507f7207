"""Declares the kernels of a grouped product."""

from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.grouped_matmul.cuda.declare import hopper_kernel
from speedtrap.ops.grouped_matmul.product import GroupedProduct
from speedtrap.ops.matmul.cpu.declare import blocked_kernel


def grouped_kernels(op: GroupedProduct) -> list[Kernel]:
    source = Path(__file__).parent / "cpu" / "blocked.cpp"
    return [
        blocked_kernel(op, source, "The blocked matmul on each group"),
        hopper_kernel(op),
    ]
