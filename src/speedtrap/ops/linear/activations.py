"""The activations that a product can end with, and their derivatives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda z: z,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
ACTIVATION_CODES = {name: code for code, name in enumerate(ACTIVATIONS)}
"""The `Activation` of the native kernels."""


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
