from torch import Tensor

from speedtrap.library import autocast
from speedtrap.ops.norms.base import Norm
from speedtrap.ops.rms_norm.training import BACKWARD


def gemma_rms_norm(
    x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, kernel: str | None = None
) -> Tensor:
    """`rms_norm(x, 1 + weight, eps)`, where `1 + weight` is not rounded to a 16-bit type."""
    return OP.call(kernel, x, weight, eps)


class GemmaRmsNorm(Norm[Tensor]):
    autocast = autocast.fp32_like("rms_norm")
    backward = BACKWARD
    offset = 1.0


OP = GemmaRmsNorm(gemma_rms_norm)
