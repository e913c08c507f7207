from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.matmul.native import pack
from speedtrap.ops.swiglu.launch import as_swiglu
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import NativeProgram

_BLOCKED = CppLibrary(Path(__file__).with_name("blocked.cpp"))
_FUNCTION = as_swiglu(lambda x, weight, out: _BLOCKED.call(pack(x, weight.mT, out)))

KERNELS = [
    Kernel(
        op="swiglu",
        name="cpu_blocked",
        language="cpp",
        description="Two blocked matmuls a slab, gated in fp32",
        program=NativeProgram([_BLOCKED], lambda: _FUNCTION),
        devices=("cpu",),
        rank=50,
    ),
]
