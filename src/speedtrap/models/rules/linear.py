"""`nn.Linear`, and any subclass that keeps its forward, becomes `speedtrap.linear`."""

from functools import cache
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

from speedtrap.library.arguments import FLOAT_DTYPES, needs_grad
from speedtrap.library.autocast import narrowed
from speedtrap.library.invariance import MODE
from speedtrap.library.kernels import obstacle
from speedtrap.models.layer import DECLINED, Rule, is_ordinary_call
from speedtrap.ops.linear.op import OP, linear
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


@cache
def _tf32_wave(device: torch.device) -> int:
    """How many tiles the TF32 kernel runs at once; 0 where it cannot run."""
    if obstacle(OP.kernel("hopper_tf32"), device):
        return 0
    return torch.cuda.get_device_properties(device).multi_processor_count


def _wins_in_tf32(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """For a call that `takes_product` refused. Our TF32 kernel has no gradient of its class, and
    few tilings. It wins in inference, with a long K and tiles of 128×256 that fill their waves."""
    if (
        not is_ordinary_call(x, weight, bias)
        or is_dynamo_compiling()
        or needs_grad(x, weight, bias)
    ):
        return False
    if not (x.is_cuda and narrowed(x) is torch.float32 and fp32_matmul_precision("cuda") == "tf32"):
        return False
    if x.is_nested or weight.dim() != 2 or not (x.is_contiguous() and weight.is_contiguous()):
        return False
    n, k = weight.shape
    if k < 4096 or k % 32 or not (wave := _tf32_wave(x.device)):
        return False
    m = x.numel() // k
    waves = ceil(ceil(m / 256) * 2 * ceil(n / 256) / wave)  # A cluster has two rows of tiles.
    return m * n > 0.96 * waves * wave * 128 * 256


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
        try:
            if takes_product(input, weight, bias):
                return linear(input, weight, bias)
            if _wins_in_tf32(input, weight, bias):
                return linear(input, weight, bias, kernel="hopper_tf32")
        except DECLINED:
            pass
        return nn.functional.linear(input, weight, bias)
