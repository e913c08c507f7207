"""`nn.LayerNorm` over one dimension, and any subclass that keeps its forward, becomes
`speedtrap.layer_norm`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.models.layer import DECLINED, Rule, is_ordinary_call, kernel_test
from speedtrap.ops.add_layer_norm.op import add_layer_norm
from speedtrap.ops.layer_norm.op import OP, layer_norm

_has_kernel = kernel_test(OP)


class LayerNorm(Rule):
    op = "layer_norm"
    weight: Tensor | None
    bias: Tensor | None
    eps: float
    normalized_shape: tuple[int, ...]

    @staticmethod
    def matches(layer: nn.Module) -> bool:
        return type(layer).forward is nn.LayerNorm.forward

    @staticmethod
    def obstacle(layer: Any) -> str | None:
        return None if len(layer.normalized_shape) == 1 else "it normalises several dimensions"

    def forward(self, input: Tensor) -> Any:
        weight, bias = self.weight, self.bias
        if self._takes(input, weight, bias):
            try:
                return layer_norm(input, weight, bias, self.eps)
            except DECLINED:
                pass
        return nn.functional.layer_norm(input, self.normalized_shape, weight, bias, self.eps)

    def with_residual(self, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor] | None:
        """For `rewrites/residual_norm.py`, which has checked the two tensors against each other."""
        weight, bias = self.weight, self.bias
        takes = self._takes(x, weight, bias)
        return add_layer_norm(x, residual, weight, bias, self.eps) if takes else None

    def _takes(self, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> bool:
        # torch.compile fuses the layer's own op with its neighbours, as it cannot fuse ours.
        if is_dynamo_compiling() or not is_ordinary_call(x, weight, bias) or x.is_nested:
            return False
        # Autocast on the CPU leaves a float32 weight as it is, where ours would round it.
        is_mixed = weight is not None and weight.dtype is not x.dtype
        if is_mixed and not (x.is_cuda and torch.is_autocast_enabled("cuda")):
            return False
        return x.shape[-1:] == self.normalized_shape and _has_kernel(x.device, x.dtype)
