"""Gathers a bounded number of rows at a time, and hands them to the library's GEMM."""

import struct
from pathlib import Path

from torch import Tensor

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.arguments import stream_of
from speedtrap.ops.embed_matmul.launch import as_embed_matmul
from speedtrap.ops.matmul.cuda.builds import all_builds
from speedtrap.ops.matmul.cuda.gemm import multiply
from speedtrap.ops.matmul.cuda.problem import NONE
from speedtrap.toolchains.cuda import CudaLibrary
from speedtrap.toolchains.native import NativeProgram

CHUNK_BYTES = 24 << 20
"""The GEMM then finds the rows in L2, and has room for a workspace of its own."""

_GATHER = CudaLibrary(Path(__file__).with_name("gather.cu"))
_ARGS = struct.Struct("=" + "Q3q" * 2 + "Q5qQ")


def _gather(ids: Tensor, table: Tensor, to: Tensor) -> None:
    matrices = (table.data_ptr(), *table.stride(), 0, to.data_ptr(), *to.stride(), 0)
    sizes = (table.shape[0], *to.shape, 1, to.element_size())
    _GATHER.call(_ARGS.pack(*matrices, ids.data_ptr(), *sizes, stream_of(to)))


def _run(ids: Tensor, table: Tensor, weight: Tensor, out: Tensor) -> None:
    count, k = ids.shape[0], table.shape[1]
    pitch = k + -k % 8  # TMA needs rows that start on 16 bytes.
    size = table.element_size()
    held = size if size == 2 else size + 6  # The GEMM splits fp32 into three bf16 pieces.
    most = max(1, CHUNK_BYTES // (pitch * held))
    chunk = min(count, most - most % 256 or most)  # Whole tiles.
    rows = table.new_empty(chunk, pitch)
    rows = rows if pitch == k else rows[:, :k]
    parts = [(ids, out)] if chunk == count else zip(ids.split(chunk), out.split(chunk), strict=True)
    for some_ids, some_out in parts:
        some_rows = rows if some_ids.shape[0] == chunk else rows[: some_ids.shape[0]]
        _gather(some_ids, table, some_rows)
        multiply(some_rows, weight, some_out)


KERNELS = [
    Kernel(
        op="embed_matmul",
        name="hopper",
        language="cuda",
        description="A checked gather, a bounded number of rows at a time, feeds the Hopper GEMM",
        program=NativeProgram(lambda: [_GATHER, *all_builds(NONE)], lambda: as_embed_matmul(_run)),
        capability=HOPPER,
        rank=100,
    ),
]
