"""The loss and its gradients, one chunk of rows at a time, on matmul's and cross_entropy's kernels.

A chunk's logits are overwritten by their own gradient, which is then multiplied twice. So this does
the three products that an unfused loss does, and no fourth.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.operator import Operator
from speedtrap.library.prepared import Prepare
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.cross_entropy.op import OP as CROSS_ENTROPY
from speedtrap.ops.cross_entropy.training import BACKWARD
from speedtrap.ops.matmul.op import OP as MATMUL
from speedtrap.ops.row_group import declare

_MOST_ROWS, _TILE_ROWS = 4096, 128
"""Chunks are large, since each adds to the whole of the weight's gradient."""
_SLAB_ELEMENTS = 1 << 25
"""Of the weight's gradient that a later chunk adds at a time, and so of a temporary."""


class Parts(NamedTuple):
    """What prepares a kernel of each of these ops."""

    matmul: Prepare
    cross_entropy: Prepare
    cross_entropy_backward: Prepare


class Gradients(NamedTuple):
    scales: TensorSpec
    """The gradient of each row's loss."""
    of_x: TensorSpec
    of_weight: TensorSpec
    """Empty if it is not wanted."""


def rows_per_chunk(rows: int) -> int:
    chunks = max(2, -(-rows // _MOST_ROWS))
    return min(rows, -(-rows // (chunks * _TILE_ROWS)) * _TILE_ROWS)


def _add_product(
    parts: Parts, steps: Steps, a: TensorSpec, b: TensorSpec, sums: TensorSpec
) -> None:
    rows = max(_TILE_ROWS, _SLAB_ELEMENTS // b.shape[1] // _TILE_ROWS * _TILE_ROWS)
    for top in range(0, sums.shape[0], rows):
        slab = sums.narrow(0, top, rows)
        parts.matmul(steps, a.narrow(0, top, rows), b, term := steps.empty(slab.shape, a.dtype))
        steps.call(Tensor.add_, slab, term)


def record_chunks(
    parts: Parts,
    steps: Steps,
    operands: tuple[TensorSpec, TensorSpec, TensorSpec],
    ignore_index: int,
    losses: TensorSpec,
    gradients: Gradients | None = None,
) -> None:
    """`operands` are x, the weight and the labels. `losses` is a vector, for each row's."""
    x, weight, labels = steps.flatten(operands[0], 1), operands[1], steps.flatten(operands[2], 0)
    total = sums = gradients.of_weight if gradients and gradients.of_weight.numel() else None
    if not (rows := x.shape[0]):
        return steps.zero(total) if total else None
    step = rows_per_chunk(rows)
    # The sum of two chunks is rounded once in any case, and so needs no copy in float32.
    if total and rows > 2 * step and x.dtype != torch.float32:
        steps.zero(sums := steps.empty(total.shape, torch.float32))
    buffer = steps.empty((step, weight.shape[0]), x.dtype)
    for top in range(0, rows, step):
        its_x, its_labels, its_losses = (it.narrow(0, top, step) for it in (x, labels, losses))
        logits = buffer.narrow(0, 0, its_x.shape[0])
        parts.matmul(steps, its_x, weight.mT, logits)
        if gradients is None:
            parts.cross_entropy(steps, logits, its_labels, ignore_index, "none", its_losses)
            continue
        scales = steps.flatten(gradients.scales, 0).narrow(0, top, step)
        parts.cross_entropy_backward(
            steps, logits, its_labels, scales, ignore_index, logits, its_losses
        )
        if x.numel():
            parts.matmul(
                steps, logits, weight, steps.flatten(gradients.of_x, 1).narrow(0, top, step)
            )
        if sums and sums is total and not top:
            parts.matmul(steps, logits.mT, its_x, sums)
        elif sums:
            _add_product(parts, steps, logits.mT, its_x, sums)
    if total and sums and sums is not total:
        steps.copy(total, sums)


def chunked_kernels(op: Operator[Any], prepare: Callable[..., None]) -> list[Kernel]:
    """For the CPU and for Hopper. `prepare` is given the `Parts` before its usual arguments."""

    def kernel(name: str, of_rows: str, **fields: Any) -> Kernel:
        product, loss = MATMUL.kernel(name), CROSS_ENTROPY.kernel(of_rows)
        used = [product, loss, BACKWARD.kernel(of_rows)]

        def with_parts(*arguments: Any) -> None:
            loaded: list[Any] = [it.program.load() for it in used]
            prepare(Parts(*(it.prepare for it in loaded)), *arguments)

        def binaries() -> list[Any]:
            return [*loss.program.units(), *product.program.units()]

        description = "matmul and cross_entropy on chunks of rows, which reuse one buffer of logits"
        listing = getattr(product.program, "listing", ())
        program = prepared_program(op, with_parts, binaries, listing)
        return Kernel(op.name, name, product.language, description, program, **fields)

    return [
        kernel("cpu_blocked", declare.CPU, devices=("cpu",), rank=50),
        kernel("hopper", declare.CUDA, rank=100, instructions=("HGMMA",), capability=HOPPER),
    ]
