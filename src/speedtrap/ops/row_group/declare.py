"""Declares the two kernels of a source that includes kernel.h."""

from pathlib import Path
from typing import Any

from speedtrap.core.kernel import Kernel
from speedtrap.library.native import cpu_kernel, cuda_kernel
from speedtrap.library.operator import Operator
from speedtrap.toolchains.nvrtc import CubinFamily

CPU, CUDA = "cpu_rows", "cuda_rows"


def row_group_kernels(op: Operator[Any], source: Path, description: str) -> list[Kernel]:
    cubins = CubinFamily(source, Path(__file__).with_name("launch.cpp"))
    on_gpu = cuda_kernel(op, CUDA, cubins, description, instructions=("LDG.E.128",))
    return [cpu_kernel(op, CPU, source, description), on_gpu]
