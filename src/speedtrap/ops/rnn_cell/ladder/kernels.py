from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.rnn_cell.launch import Cell, cell_of
from speedtrap.ops.rnn_cell.op import OP
from speedtrap.toolchains.cuda import CudaLibrary


def _joined(steps: Steps, cell: Cell) -> TensorSpec:
    return steps.empty((cell.x.shape[0], cell.i2h_weight.shape[1]), cell.x.dtype)


def _zero_sums(steps: Steps, cell: Cell) -> TensorSpec:
    sums = steps.empty(cell.new_hidden.shape, torch.float32)
    steps.zero(sums)
    return sums


def _step(
    name: str,
    parent: str | None,
    description: str,
    instructions: tuple[str, ...] = (),
    workspace: Callable[[Steps, Cell], TensorSpec] | None = None,
) -> Kernel:
    library = CudaLibrary(Path(__file__).with_name(f"{name}.cu"))

    def prepare(steps: Steps, *operands: Any) -> None:
        cell = cell_of(steps, *operands)
        steps.run(library, OP.args, **cell.fields(), workspace=workspace and workspace(steps, cell))

    return Kernel(
        op="rnn_cell",
        name=name,
        language="cuda",
        description=description,
        program=prepared_program(OP, prepare, [library]),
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
