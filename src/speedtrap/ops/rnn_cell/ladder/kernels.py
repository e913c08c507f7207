from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.rnn_cell.launch import Cell
from speedtrap.ops.rnn_cell.native import native_program
from speedtrap.toolchains.cuda import CudaLibrary


def _joined(cell: Cell) -> Tensor:
    return cell.x.new_empty(len(cell.x), cell.i2h_weight.shape[1])


def _zero_sums(cell: Cell) -> Tensor:
    return torch.zeros_like(cell.new_hidden, dtype=torch.float32)


def _step(
    name: str,
    parent: str | None,
    description: str,
    instructions: tuple[str, ...] = (),
    workspace: Callable[[Cell], Tensor] | None = None,
) -> Kernel:
    library = CudaLibrary(Path(__file__).with_name(f"{name}.cu"))
    return Kernel(
        op="rnn_cell",
        name=name,
        language="cuda",
        description=description,
        program=native_program(library, workspace),
        capability=HOPPER,
        parent=parent,
        instructions=instructions,
    )


KERNELS = [
    _step("concat", None, "Concatenate, then multiply with a thread an output", (), _joined),
    _step("warp", "concat", "A warp an output, summed by shuffles; no copy", ("SHFL",)),
    _step("tiles", "warp", "A block takes 8 x 8 outputs, through shared memory", ("LDS",)),
    _step("atomics", "tiles", "Blocks share each long sum, by atomics", ("REDG",), _zero_sums),
    _step("fused", "atomics", "One launch: a cluster, on tensor cores", ("HMMA", "UCGABAR_WAIT")),
]
