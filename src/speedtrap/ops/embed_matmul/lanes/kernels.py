from pathlib import Path

from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.ops.embed_matmul.launch import as_embed_matmul
from speedtrap.ops.embed_matmul.native import pack
from speedtrap.ops.matmul.launch import ROW, aligned_empty, order_of
from speedtrap.toolchains.cuda import CudaLibrary
from speedtrap.toolchains.native import NativeProgram

_LIBRARY = CudaLibrary(Path(__file__).with_name("tokenizer.cu"), {}, ("80", "90"))


def _run(ids: Tensor, table: Tensor, weight: Tensor, out: Tensor) -> None:
    if order_of(weight, 16) != ROW:
        weight = aligned_empty(weight, ROW, 16).copy_(weight)
    _LIBRARY.call(pack(ids, table, weight, out))


KERNELS = [
    Kernel(
        op="embed_matmul",
        name="tokenizer_kernel",
        language="cuda",
        description="The token lookup fused into the loads of a double-buffered, tiled GEMM",
        program=NativeProgram([_LIBRARY], lambda: as_embed_matmul(_run)),
        capability=(80, 90),
        instructions=("LDGSTS", "HMMA", "FFMA", "BPT.TRAP"),
    ),
]
