from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.softmax.native import native_program
from speedtrap.toolchains.cpp import CppLibrary

KERNELS = [
    Kernel(
        op="softmax",
        name="cpu_rows",
        language="cpp",
        description="Three passes over each row while it is in cache, with a vector exponential",
        program=native_program(CppLibrary(Path(__file__).with_name("rows.cpp"))),
        devices=("cpu",),
        rank=50,
    ),
]
