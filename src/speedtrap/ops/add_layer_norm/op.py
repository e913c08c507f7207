from torch import Tensor

from speedtrap.library import autocast
from speedtrap.ops.layer_norm.training import BACKWARD
from speedtrap.ops.norms.base import Norm


def add_layer_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`layer_norm(x + residual, ...)` and `x + residual`, in one pass over memory."""
    return OP.call(kernel, x, residual, weight, bias, eps)


class AddLayerNorm(Norm[tuple[Tensor, Tensor]]):
    autocast = autocast.fp32_like("layer_norm", otherwise=autocast.widest)
    backward = BACKWARD


OP = AddLayerNorm(add_layer_norm)
