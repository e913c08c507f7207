"""The two ways to the gradients of linear_cross_entropy.

A reduced loss has gradients that are known but for one factor, so the forward pass computes them
while it has the logits. Otherwise the backward pass computes the logits again.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.kernel import Kernel
from speedtrap.library import autocast
from speedtrap.library.arguments import as_rows
from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import Shape, ShapeRule
from speedtrap.library.steps import Steps
from speedtrap.ops.cross_entropy import labels as labelled
from speedtrap.ops.cross_entropy.training import BACKWARD as OF_LOGITS
from speedtrap.ops.linear_cross_entropy.chunks import (
    Gradients,
    Parts,
    chunked_kernels,
    record_chunks,
)
from speedtrap.torch_internals import is_plain, keeps_graph

_INPUTS = "x[..., k], weight[classes, k], int labels[...]"
_GRADIENTS = "grad_x[..., k], grad_weight[classes, k]"


def linear_cross_entropy_backward(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    scales: Tensor,
    ignore_index: int,
    of_weight: bool,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`scales` is the gradient of each row's loss. Without `of_weight`, that result is empty."""
    return BACKWARD.call(kernel, x, weight, labels, scales, ignore_index, of_weight)


def linear_cross_entropy_with_gradients(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    ignore_index: int,
    reduction: str,
    of_weight: bool,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    return WITH_GRADIENTS.call(kernel, x, weight, labels, ignore_index, reduction, of_weight)


def gradients_anew(wanted: Sequence[bool], grad: Tensor, *inputs: Any) -> tuple[Tensor, Tensor]:
    x, weight, labels, ignore_index, reduction = inputs
    scales = labelled.row_scales(grad, labels, ignore_index, reduction)
    return BACKWARD.run(x, weight, labels, scales, ignore_index, wanted[1])


def products_of(x: Tensor, weight: Tensor, count: int) -> int:
    """The multiply-adds of that many products."""
    return count * x.numel() * weight.shape[0]


class Backward(BackwardStep[tuple[Tensor, Tensor]]):
    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        return by_rule if inputs[-1] else [by_rule[0], (0,)]

    def multiply_adds(self, output: object, *inputs: Any) -> int:
        return products_of(inputs[0], inputs[1], 2 + inputs[-1])

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        x, weight, labels, scales, ignore_index, of_weight = inputs
        with torch.autocast(x.device.type, enabled=False):
            grad, _ = OF_LOGITS.eager(functional.linear(x, weight), labels, scales, ignore_index)
            return grad @ weight, as_rows(grad).mT @ as_rows(x) if of_weight else x.new_empty(0)

    def own_kernels(self) -> list[Kernel]:
        def prepare(parts: Parts, steps: Steps, *operands: Any) -> None:
            x, weight, labels, scales, ignore_index, _, *results = operands
            losses = steps.empty([labels.numel()], torch.float32)
            gradients = Gradients(steps.contiguous(scales), *results)
            record_chunks(parts, steps, (x, weight, labels), ignore_index, losses, gradients)

        return chunked_kernels(self, prepare)


def _fill_scales(out: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> None:
    out.copy_(labelled.row_scales(out.new_ones(()), labels, ignore_index, reduction))


def _times(gradient: Tensor, factor: Tensor) -> Tensor:
    """In place if nothing will read it again, since it is as large as the weight."""
    if factor.is_cuda:  # With no dimension, it would be rounded there to the gradient's dtype.
        factor = factor.reshape(1)
    if all(type(it) is Tensor and is_plain(it) for it in (gradient, factor)) and not keeps_graph():
        return gradient.mul_(factor)
    return (gradient * factor).to(gradient.dtype)


class WithGradients(Operator[tuple[Tensor, Tensor, Tensor]]):
    """The loss, and its own gradients for the backward pass to scale."""

    autocast = autocast.narrow
    only_first_has_gradient = True

    def check_more(self, *inputs: Any) -> None:
        labelled.check_options(inputs[1].shape[0], *inputs[3:5])

    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        return [(), *BACKWARD.result_shapes(by_rule[1:], *inputs)]

    def multiply_adds(self, output: object, *inputs: Any) -> int:
        return BACKWARD.multiply_adds(output, *inputs)

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        x, weight, labels, ignore_index, reduction, of_weight = inputs
        loss = labelled.plain_loss(functional.linear(x, weight), labels, ignore_index, reduction)
        scales = labelled.row_scales(torch.ones_like(loss), labels, ignore_index, reduction)
        return loss, *BACKWARD.eager(x, weight, labels, scales, ignore_index, of_weight)

    def saved(self, output: tuple[Tensor, Tensor, Tensor], *inputs: Any) -> Sequence[Any]:
        return (*inputs[:5], *output[1:])

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        grad, _, _, *inputs, of_x, of_weight = values
        if torch.is_grad_enabled():  # The saved ones have no derivatives of their own.
            return gradients_anew(wanted, grad, *inputs)
        return [_times(of_x, grad), _times(of_weight, grad)]

    def own_kernels(self) -> list[Kernel]:
        def prepare(parts: Parts, steps: Steps, *operands: Any) -> None:
            x, weight, labels, ignore_index, reduction, _, out, *results = operands
            losses = labelled.losses_for(steps, out, labels.numel(), reduction)
            scales = steps.empty(labels.shape, torch.float32)
            steps.call(_fill_scales, scales, labels, ignore_index, reduction)
            gradients = Gradients(scales, *results)
            record_chunks(parts, steps, (x, weight, labels), ignore_index, losses, gradients)
            labelled.reduce_losses(steps, out, losses, labels, ignore_index, reduction)

        return chunked_kernels(self, prepare)


BACKWARD = Backward(
    linear_cross_entropy_backward, ShapeRule(f"{_INPUTS}, fp32 scales[...] -> {_GRADIENTS}")
)
WITH_GRADIENTS = WithGradients(
    linear_cross_entropy_with_gradients, ShapeRule(f"{_INPUTS} -> fp32 loss[...], {_GRADIENTS}")
)
