from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.elementwise.native import native_program
from speedtrap.toolchains.cpp import CppLibrary

KERNELS = [
    Kernel(
        op="add",
        name="cpu_vector",
        language="cpp",
        description="The widest vectors of this CPU, on all of PyTorch's threads",
        program=native_program(CppLibrary(Path(__file__).with_name("vector.cpp"))),
        devices=("cpu",),
        rank=50,
    ),
]
