from typing import Any

from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library import autocast
from speedtrap.library.steps import Steps
from speedtrap.ops.norms.base import Norm
from speedtrap.ops.rms_norm.training import BACKWARD
from speedtrap.ops.rowwise.declare import row_kernels
from speedtrap.ops.rowwise.launch import row_args
from speedtrap.toolchains.native import Binary


def rms_norm(
    x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, kernel: str | None = None
) -> Tensor:
    """`x / sqrt(mean(x²) + eps) * weight` along the last dimension, computed in fp32."""
    return OP.call(kernel, x, weight, eps)


class RmsNorm(Norm[Tensor]):
    """Unlike the other norms, it has kernels that spread a long row over a cluster."""

    autocast = autocast.fp32_like("rms_norm")
    backward = BACKWARD

    def own_kernels(self) -> list[Kernel]:
        return row_kernels(self, "Two passes over each row while it is in cache")

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        x, weight, eps, out = operands
        rows = row_args(steps, x, out)
        steps.run(binary, self.args, rows=rows, weight=weight and steps.contiguous(weight), eps=eps)


OP = RmsNorm(rms_norm)
