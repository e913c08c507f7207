from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.rnn_cell.native import native_program
from speedtrap.toolchains.cpp import CppLibrary

KERNELS = [
    Kernel(
        op="rnn_cell",
        name="cpu_layers",
        language="cpp",
        description="Dot products for a small batch, the blocked matmul for a large one",
        program=native_program(CppLibrary(Path(__file__).with_name("layers.cpp"))),
        devices=("cpu",),
        rank=50,
    ),
]
