from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.matmul.launch import Needs
from speedtrap.ops.matmul.native import native_program
from speedtrap.toolchains.cpp import CppLibrary

_BLOCKED = CppLibrary(Path(__file__).with_name("blocked.cpp"))

KERNELS = [
    Kernel(
        op="matmul",
        name="cpu_blocked",
        language="cpp",
        description="Packed, blocked and threaded; AVX-512, AVX2 or portable, chosen at run time",
        program=native_program(_BLOCKED, Needs(batches=True)),
        devices=("cpu",),
        rank=50,
    ),
]
