"""What the steps share that are one product and more."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library import autocast
from speedtrap.library.arguments import as_rows, needs_grad
from speedtrap.library.operator import Operator, Result
from speedtrap.ops.matmul.op import matmul


class FusedStep(Operator[Result]):
    """Its kernel is in the cuda/steps.py beside it. Where that cannot run or would not pay, `eager`
    makes the step of other ops of ours, and so nothing falls to PyTorch."""

    announces_fallback = False
    autocast = autocast.narrow

    def own_kernels(self) -> list[Kernel]:
        package = type(self).__module__.rpartition(".")[0]
        kernel: Kernel = import_module(f"{package}.cuda.steps").KERNEL_OF[self.name](self)
        return [kernel]


def is_worth_keeping(x: Any, *parameters: Any) -> bool:
    """Whether a gradient will be asked for, and the product is one whose epilogue can keep the
    activation's input for it. Other products compute that input again."""
    is_on_gpu = isinstance(x, Tensor) and x.is_cuda
    return is_on_gpu and needs_grad(x, *parameters) and autocast.narrowed(x) != torch.float32


def plain_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The op itself, which the public function may replace by one of these steps."""
    from speedtrap.ops.linear.op import OP  # Which imports the steps.

    return OP.call(None, x, weight, bias, activation)


def through_layer(
    wanted: Sequence[bool], grad: Tensor, x: Tensor, weight: Tensor
) -> list[Tensor | None]:
    """The gradients of x, weight and any bias, from that of `x @ weight.T + bias`."""
    rows = as_rows(grad)
    of_x = None
    if wanted[0]:
        of_x = matmul(grad, weight) if grad.dim() > 1 else matmul(rows, weight).view(x.shape)
    of_weight = matmul(rows.mT, as_rows(x)) if wanted[1] else None
    return [of_x, of_weight, rows.sum(0) if any(wanted[2:3]) else None]
