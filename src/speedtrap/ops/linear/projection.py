"""The last layer of an MLP in training: its backward product ends in the activation's gradient."""

from typing import Any

import torch
from torch import Tensor

from speedtrap.ops.linear.fused_step import plain_linear, through_layer
from speedtrap.torch_internals import bare_apply


class _Projection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        hidden, weight, bias, z, ctx.activation, ctx.backward_step = inputs
        ctx.save_for_backward(hidden if ctx.needs_input_grad[1] else None, weight, z)
        return plain_linear(hidden, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, z = ctx.saved_tensors
        of_layer = through_layer((False, *ctx.needs_input_grad[1:3]), grad, hidden, weight)
        return *of_layer, ctx.backward_step.run(grad, weight, z, ctx.activation), None, None


projection = bare_apply(_Projection)
"""`projection(hidden, weight, bias, z, activation, backward_step)` is a linear layer on `hidden`,
which a `Keeping` step gave together with z. The gradient goes straight to z and not through
`hidden`, which therefore must not reach the user."""
