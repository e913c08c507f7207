"""The backward pass of cross_entropy. Its kernel is that of the forward pass too."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import ShapeRule
from speedtrap.library.steps import Steps
from speedtrap.ops.cross_entropy.labels import label_vector, plain_loss
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import read_struct


def loss_kernels(op: Operator[Any]) -> list[Kernel]:
    description = "Finds a row's maximum and sum in fp32, with no copy of the logits"
    return row_group_kernels(op, Path(__file__).with_name("rows.cpp"), description)


def cross_entropy_backward(
    logits: Tensor, labels: Tensor, scales: Tensor, ignore_index: int, *, kernel: str | None = None
) -> tuple[Tensor, Tensor]:
    """The gradient of the logits, given `scales` as that of the rows' losses; and those losses."""
    return BACKWARD.call(kernel, logits, labels, scales, ignore_index)


class CrossEntropyBackward(BackwardStep[tuple[Tensor, Tensor]]):
    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        logits, labels, scales, ignore_index = inputs
        counts, labels = (labels != ignore_index)[..., None], labels[..., None]
        is_label = torch.arange(logits.shape[-1], device=logits.device) == labels
        slopes = logits.float().softmax(-1) - is_label.float()
        grad = slopes.where(counts, 0) * scales[..., None].where(counts, 0)
        return grad.to(logits.dtype), plain_loss(logits, inputs[1], ignore_index, "none")

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        logits, labels, scales, ignore_index, grad, losses = operands
        steps.run(
            binary,
            read_struct(self.source.with_name("args.h"), "CrossEntropyArgs"),
            **row_fields(steps, {"logits": logits, "grad": grad}),
            labels=label_vector(steps, labels, logits.shape[-1], ignore_index),
            losses=losses,
            ignore_index=ignore_index,
            scales=steps.contiguous(scales),
        )

    def own_kernels(self) -> list[Kernel]:
        return loss_kernels(self)


BACKWARD = CrossEntropyBackward(
    cross_entropy_backward,
    ShapeRule(
        "logits[..., n], int labels[...], fp32 scales[...] -> grad[..., n], fp32 losses[...]"
    ),
)
