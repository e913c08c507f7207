from collections.abc import Sequence
from typing import Any

from torch import Tensor

from speedtrap.ops.elementwise.base import Elementwise


def mul(a: Tensor, b: Tensor, *, kernel: str | None = None) -> Tensor:
    """`a * b`, with broadcasting."""
    return OP.call(kernel, a, b)


class Mul(Elementwise):
    exact = True

    def eager(self, *inputs: Any) -> Any:
        a, b = inputs
        return a * b

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, a, b = values
        return [
            mul(grad, b).sum_to_size(a.shape) if wanted[0] else None,
            mul(grad, a).sum_to_size(b.shape) if wanted[1] else None,
        ]


OP = Mul(mul)
