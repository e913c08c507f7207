from collections.abc import Sequence

from torch import Tensor

from speedtrap.library import autocast
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.mul.launch import result_shape


def mul(a: Tensor, b: Tensor, *, kernel: str | None = None) -> Tensor:
    """`a * b`, with broadcasting."""
    result: Tensor = _OP.call(kernel, (a, b))
    return result


def _gradients(wanted: Sequence[bool], grad: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    return [
        mul(grad, b).sum_to_size(a.shape) if wanted[0] else None,
        mul(grad, a).sum_to_size(b.shape) if wanted[1] else None,
    ]


_OP = Operator(
    "mul(Tensor a, Tensor b, str? kernel=None) -> Tensor",
    shaped(result_shape),
    Gradient(_gradients),
    autocast.widest,
)
