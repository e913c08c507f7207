from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.rms_norm.native import native_program
from speedtrap.toolchains.cpp import CppLibrary

KERNELS = [
    Kernel(
        op="rms_norm",
        name="cpu_rows",
        language="cpp",
        description="Two passes over each row while it is in cache",
        program=native_program(CppLibrary(Path(__file__).with_name("rows.cpp"))),
        devices=("cpu",),
        rank=50,
    ),
]
