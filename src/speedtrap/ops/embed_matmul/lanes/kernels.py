from functools import partial
from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.embed_matmul.launch import prepare_embed_matmul
from speedtrap.ops.embed_matmul.op import OP
from speedtrap.ops.matmul.layouts import ROW, conform
from speedtrap.toolchains.cuda import CudaLibrary

_LIBRARY = CudaLibrary(Path(__file__).with_name("tokenizer.cu"), {}, ("80", "90"))


def _record(
    steps: Steps, ids: TensorSpec, table: TensorSpec, weight: TensorSpec, out: TensorSpec
) -> None:
    OP.run(_LIBRARY, steps, ids, table, conform(steps, weight, (ROW,), 16), out)


KERNELS = [
    Kernel(
        op="embed_matmul",
        name="tokenizer_kernel",
        language="cuda",
        description="The token lookup fused into the loads of a double-buffered, tiled GEMM",
        program=prepared_program(OP, partial(prepare_embed_matmul, _record), [_LIBRARY]),
        capability=(80, 90),
        instructions=("LDGSTS", "HMMA", "FFMA", "BPT.TRAP"),
    ),
]
