from torch import Tensor

from speedtrap.library import autocast
from speedtrap.ops.norms.base import Norm
from speedtrap.ops.rms_norm.training import BACKWARD


def add_gemma_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-6,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`gemma_rms_norm(x + residual, ...)` and `x + residual`, in one pass over memory."""
    return OP.call(kernel, x, residual, weight, eps)


class AddGemmaRmsNorm(Norm[tuple[Tensor, Tensor]]):
    autocast = autocast.fp32_like("rms_norm", otherwise=autocast.widest)
    backward = BACKWARD
    offset = 1.0


OP = AddGemmaRmsNorm(add_gemma_rms_norm)
