from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.library import autocast
from speedtrap.library.functions.matmul import matmul
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.linear.launch import as_rows, result_shape


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    kernel: str | None = None,
) -> Tensor:
    """`activation(x @ weight.T + bias)`, rounded once. x has any number of leading dimensions.

    `activation` is "relu", "gelu", "gelu_tanh", "silu" or None.
    """
    result: Tensor = _OP.call(kernel, (x, weight, bias, activation))
    return result


def through_activation(grad: Tensor, z: Tensor, activation: str) -> Any:
    """The gradient of an activation's input z."""
    aten = torch.ops.aten
    if activation == "relu":
        return aten.threshold_backward(grad, z, 0)
    if activation != "silu":
        return aten.gelu_backward(grad, z, approximate="none" if activation == "gelu" else "tanh")
    if not torch.is_grad_enabled():
        return aten.silu_backward(grad, z)
    gate = z.sigmoid()  # silu_backward has no derivative of its own.
    return grad * gate * (1 + z * (1 - gate))


def through_layer(
    wanted: Sequence[bool], grad: Tensor, x: Tensor, weight: Tensor
) -> list[Tensor | None]:
    """The gradients of x, weight and any bias, from that of `x @ weight.T + bias`."""
    rows = as_rows(grad)
    return [
        matmul(grad if grad.dim() > 1 else rows, weight).view(x.shape) if wanted[0] else None,
        matmul(rows.mT, as_rows(x)) if wanted[1] else None,
        rows.sum(0) if any(wanted[2:3]) else None,
    ]


def _keep(
    output: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None
) -> tuple[Any, ...]:
    return x, weight, bias, activation, output if activation == "relu" else None


def _gradients(
    wanted: Sequence[bool],
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    activation: str | None,
    rectified: Tensor | None,
) -> list[Tensor | None]:
    if activation is not None:
        # The fused kernel never stores the activation's input, so it is computed again.
        z = linear(x, weight, bias) if rectified is None else rectified
        grad = through_activation(grad, z, activation)
    return through_layer(wanted, grad, x, weight)


_OP = Operator(
    "linear(Tensor x, Tensor weight, Tensor? bias=None, str? activation=None, str? kernel=None)"
    " -> Tensor",
    shaped(result_shape),
    Gradient(_gradients, _keep),
    autocast.narrow,
)
