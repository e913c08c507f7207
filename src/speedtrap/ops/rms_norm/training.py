"""The backward pass of each RMS norm."""

from torch import Tensor

from speedtrap.library.shapes import ShapeRule
from speedtrap.ops.norms.backward import INPUTS, NormBackward


def rms_norm_backward(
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


class RmsNormBackward(NormBackward):
    centred = False


BACKWARD = RmsNormBackward(
    rms_norm_backward, ShapeRule(f"{INPUTS} -> grad_x[..., n], grad_weight[n]")
)
