from collections.abc import Sequence

from torch import Tensor

from speedtrap.library.elementwise import Elementwise
from speedtrap.library.gradients import Gradient


def mul(a: Tensor, b: Tensor, *, kernel: str | None = None) -> Tensor:
    """`a * b`, with broadcasting."""
    result: Tensor = _OP.call_on(kernel, a, b)
    return result


def _gradients(wanted: Sequence[bool], grad: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    return [
        mul(grad, b).sum_to_size(a.shape) if wanted[0] else None,
        mul(grad, a).sum_to_size(b.shape) if wanted[1] else None,
    ]


_OP = Elementwise("mul", Gradient(_gradients))
