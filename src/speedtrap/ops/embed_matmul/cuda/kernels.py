"""Gathers a bounded number of rows at a time, and hands them to the library's GEMM."""

from functools import partial
from pathlib import Path

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.embed_matmul.launch import prepare_embed_matmul
from speedtrap.ops.embed_matmul.op import OP
from speedtrap.ops.matmul.cuda.builds import LISTING, all_builds
from speedtrap.ops.matmul.cuda.gemm import multiply
from speedtrap.ops.matmul.cuda.problem import NONE
from speedtrap.ops.matmul.layouts import matrix_fields
from speedtrap.toolchains.nvrtc import CubinFamily
from speedtrap.toolchains.structs import read_struct

CHUNK_BYTES = 24 << 20
"""The GEMM then finds the rows in L2, and has room for a workspace of its own."""

_GATHER = CubinFamily(Path(__file__).with_name("gather.cu")).get()


def _gather(steps: Steps, ids: TensorSpec, table: TensorSpec, target: TensorSpec) -> None:
    steps.run(
        _GATHER,
        read_struct(Path(__file__).with_name("gather_args.h"), "GatherArgs"),
        source=matrix_fields(table),
        target=matrix_fields(target),
        ids=ids,
        source_rows=table.shape[0],
        rows=target.shape[0],
        cols=target.shape[1],
        batch=1,
        item_size=target.element_size(),
    )


def _record(
    steps: Steps, ids: TensorSpec, table: TensorSpec, weight: TensorSpec, out: TensorSpec
) -> None:
    count, k = ids.shape[0], table.shape[1]
    pitch = k + -k % 8  # TMA needs rows that start on 16 bytes.
    size = table.element_size()
    held = size if size == 2 else size + 6  # The GEMM splits fp32 into three bf16 pieces.
    most = max(1, CHUNK_BYTES // (pitch * held))
    chunk = min(count, most - most % 256 or most)  # Whole tiles.
    buffer = steps.empty((chunk, pitch), table.dtype).narrow(1, 0, k)
    for top in range(0, count, chunk):
        rows = buffer.narrow(0, 0, count - top)
        _gather(steps, ids.narrow(0, top, chunk), table, rows)
        multiply(steps, rows, weight, out.narrow(0, top, chunk))


KERNELS = [
    Kernel(
        op="embed_matmul",
        name="hopper",
        language="cuda",
        description="A checked gather, a bounded number of rows at a time, feeds the Hopper GEMM",
        program=prepared_program(
            OP,
            partial(prepare_embed_matmul, _record),
            lambda: [_GATHER, *all_builds(NONE)],
            LISTING,
        ),
        capability=HOPPER,
        rank=100,
    ),
]
