from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.ops.embed_matmul.launch import as_embed_matmul
from speedtrap.ops.embed_matmul.native import pack
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import NativeProgram

_BLOCKED = CppLibrary(Path(__file__).with_name("blocked.cpp"))
_FUNCTION = as_embed_matmul(lambda *operands: _BLOCKED.call(pack(*operands)))

KERNELS = [
    Kernel(
        op="embed_matmul",
        name="cpu_blocked",
        language="cpp",
        description="Gathers a bounded number of rows at a time for the blocked matmul",
        program=NativeProgram([_BLOCKED], lambda: _FUNCTION),
        devices=("cpu",),
        rank=50,
    ),
]
