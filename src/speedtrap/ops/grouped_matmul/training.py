"""The gradient of grouped_matmul's weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library.shapes import ShapeRule
from speedtrap.ops.grouped_matmul.declare import grouped_kernels
from speedtrap.ops.grouped_matmul.product import GroupedProduct, group_sizes


def grouped_matmul_weight_gradient(
    x: Tensor, grad: Tensor, ends: Tensor, *, kernel: str | None = None
) -> Tensor:
    """`x.T @ grad` over the rows of each group."""
    return WEIGHT_GRADIENT.call(kernel, x, grad, ends)


class WeightGradient(GroupedProduct):
    along_k = True

    def eager(self, *inputs: Any) -> Tensor:
        x, grad, ends = inputs
        sizes = group_sizes(ends, len(x))
        pairs = zip(x.split(sizes), grad.split(sizes), strict=True)
        return torch.stack([a.mT @ b for a, b in pairs])[:-1]

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        from speedtrap.ops.grouped_matmul.op import grouped_matmul  # Which imports this module.

        of_result, x, grad, ends = values
        return [
            grouped_matmul(grad, of_result.mT, ends) if wanted[0] else None,
            grouped_matmul(x, of_result, ends) if wanted[1] else None,
        ]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        count: int = inputs[0].numel() * inputs[1].shape[1]
        return count

    def own_kernels(self) -> list[Kernel]:
        return grouped_kernels(self)


WEIGHT_GRADIENT = WeightGradient(
    grouped_matmul_weight_gradient,
    ShapeRule("x[m, k], grad[m, n], int ends[groups] -> out[groups, k, n]"),
)
