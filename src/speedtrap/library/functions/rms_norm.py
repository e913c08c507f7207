from collections.abc import Sequence

from torch import Tensor

from speedtrap.library import autocast
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.linear.launch import as_rows
from speedtrap.ops.rms_norm.launch import result_shape


def rms_norm(
    x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, kernel: str | None = None
) -> Tensor:
    """`x / sqrt(mean(x²) + eps) * weight` along the last dimension, computed in fp32."""
    result: Tensor = _OP.call(kernel, (x, weight, eps))
    return result


def _gradients(
    wanted: Sequence[bool], grad: Tensor, x: Tensor, weight: Tensor | None, eps: float
) -> list[Tensor | None]:
    wide, grad = x.float(), grad.float()
    inverse = (wide.square().mean(-1, keepdim=True) + eps).rsqrt()
    normed = wide * inverse
    of_x = None
    if wanted[0]:
        of_normed = grad if weight is None else grad * weight
        along = (of_normed * normed).mean(-1, keepdim=True)
        of_x = ((of_normed - normed * along) * inverse).to(x.dtype)
    return [of_x, as_rows(grad * normed).sum(0).to(x.dtype) if wanted[1] else None]


_OP = Operator(
    "rms_norm(Tensor x, Tensor? weight=None, float eps=1e-06, str? kernel=None) -> Tensor",
    shaped(result_shape),
    Gradient(_gradients),
    autocast.fp32_like("rms_norm"),
)
