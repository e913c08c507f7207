"""The backward pass of each layer norm."""

from torch import Tensor

from speedtrap.library.shapes import ShapeRule
from speedtrap.ops.norms.backward import INPUTS, NormBackward


def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    grad_sum: Tensor | None,
    eps: float,
    offset: float,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, ...]:
    return BACKWARD.call(kernel, grad, x, weight, grad_sum, eps, offset)


class LayerNormBackward(NormBackward):
    centred = True


BACKWARD = LayerNormBackward(
    layer_norm_backward, ShapeRule(f"{INPUTS} -> grad_x[..., n], grad_weight[n], grad_bias[n]")
)
