from collections.abc import Sequence

from torch import Tensor

from speedtrap.library import autocast
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.add.launch import result_shape


def add(a: Tensor, b: Tensor, *, kernel: str | None = None) -> Tensor:
    """`a + b`, with broadcasting."""
    result: Tensor = _OP.call(kernel, (a, b))
    return result


def _gradients(wanted: Sequence[bool], grad: Tensor, *shapes: Sequence[int]) -> list[Tensor | None]:
    return [grad.sum_to_size(it) if want else None for it, want in zip(shapes, wanted, strict=True)]


_OP = Operator(
    "add(Tensor a, Tensor b, str? kernel=None) -> Tensor",
    shaped(result_shape),
    Gradient(_gradients, keep=lambda output, a, b: (a.shape, b.shape)),
    autocast.widest,
)
