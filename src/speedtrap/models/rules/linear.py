"""`nn.Linear`, and any subclass that keeps its forward, becomes `speedtrap.linear`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

from speedtrap.library.arguments import FLOAT_DTYPES
from speedtrap.library.autocast import narrowed
from speedtrap.library.invariance import MODE
from speedtrap.models.layer import DECLINED, Rule, is_ordinary_call
from speedtrap.ops.linear.op import linear
from speedtrap.torch_internals import fp32_matmul_precision


def takes_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Our float32 kernels keep every bit. Where the user lets PyTorch round float32 operands to
    TF32 or bf16, its product is several times faster, and so keeps the call, unless that must be
    batch-invariant."""
    if not is_ordinary_call(x, weight, bias):
        return False
    dtype, device = narrowed(x), "cuda" if x.is_cuda else "cpu"
    if dtype not in FLOAT_DTYPES:
        return False
    if dtype is not torch.float32 or MODE.batch_invariant:
        return True
    return fp32_matmul_precision(device) in ("none", "ieee")


class Linear(Rule):
    op = "linear"
    weight: Tensor
    bias: Tensor | None

    @staticmethod
    def matches(layer: nn.Module) -> bool:
        return type(layer).forward is nn.Linear.forward

    @staticmethod
    def obstacle(layer: nn.Module) -> str | None:
        if isinstance(layer, NonDynamicallyQuantizableLinear):
            return "MultiheadAttention reads its weight and never calls it"
        return None

    def forward(self, input: Tensor) -> Any:
        # Each is read once, as nn.Linear does: a parametrization computes it anew at every read.
        weight, bias = self.weight, self.bias
        if takes_product(input, weight, bias):
            try:
                return linear(input, weight, bias)
            except DECLINED:
                pass
        return nn.functional.linear(input, weight, bias)
