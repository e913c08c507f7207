from collections.abc import Sequence

from torch import Tensor

from speedtrap.library.elementwise import Elementwise
from speedtrap.library.gradients import Gradient


def add(a: Tensor, b: Tensor, *, kernel: str | None = None) -> Tensor:
    """`a + b`, with broadcasting."""
    result: Tensor = _OP.call_on(kernel, a, b)
    return result


def _gradients(wanted: Sequence[bool], grad: Tensor, *shapes: Sequence[int]) -> list[Tensor | None]:
    return [grad.sum_to_size(it) if want else None for it, want in zip(shapes, wanted, strict=True)]


_OP = Elementwise("add", Gradient(_gradients, keep=lambda output, a, b: (a.shape, b.shape)))
