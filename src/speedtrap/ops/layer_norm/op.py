from torch import Tensor

from speedtrap.library import autocast
from speedtrap.ops.layer_norm.training import BACKWARD
from speedtrap.ops.norms.base import Norm


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    kernel: str | None = None,
) -> Tensor:
    """`(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` along the last dimension."""
    return OP.call(kernel, x, weight, bias, eps)


class LayerNorm(Norm[Tensor]):
    autocast = autocast.fp32_like("layer_norm")
    backward = BACKWARD


OP = LayerNorm(layer_norm)
