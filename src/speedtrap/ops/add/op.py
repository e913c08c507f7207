from collections.abc import Sequence
from typing import Any

from torch import Tensor

from speedtrap.ops.elementwise.base import Elementwise


def add(a: Tensor, b: Tensor, *, kernel: str | None = None) -> Tensor:
    """`a + b`, with broadcasting."""
    return OP.call(kernel, a, b)


class Add(Elementwise):
    exact = True

    def eager(self, *inputs: Any) -> Any:
        a, b = inputs
        return a + b

    def saved(self, output: Tensor, *inputs: Any) -> Sequence[Any]:
        return [x.shape for x in inputs]

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, a_shape, b_shape = values
        return [
            grad.sum_to_size(a_shape) if wanted[0] else None,
            grad.sum_to_size(b_shape) if wanted[1] else None,
        ]


OP = Add(add)
