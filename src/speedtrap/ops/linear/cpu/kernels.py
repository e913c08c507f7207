from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.linear.launch import as_linear
from speedtrap.ops.linear.native import pack
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import NativeProgram

_BLOCKED = CppLibrary(Path(__file__).with_name("blocked.cpp"))
_FUNCTION = as_linear(lambda *operands: _BLOCKED.call(pack(*operands)))

KERNELS = [
    Kernel(
        op="linear",
        name="cpu_blocked",
        language="cpp",
        description="The blocked matmul, with bias and activation applied to its fp32 sums",
        program=NativeProgram([_BLOCKED], lambda: _FUNCTION),
        devices=("cpu",),
        rank=50,
    ),
]
