"""A norm, PyTorch's or another package's, becomes `speedtrap.rms_norm` for each call in which its
own forward is proved to compute that. `norms/` holds the proof.

Neither a name nor a trial run would do. Gemma's RMSNorm multiplies by `1 + weight`, and other norms
differ only for 4-D inputs, only in training, or only in their gradients.
"""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.models.layer import DECLINED, Rule, is_ordinary_call
from speedtrap.models.norms.proof import prove
from speedtrap.ops.rms_norm.op import rms_norm


class RmsNorm(Rule):
    op = "rms_norm"

    @staticmethod
    def matches(layer: nn.Module) -> bool:
        kind = type(layer)
        foreign = "norm" in kind.__name__.lower() and not kind.__module__.startswith("torch.")
        own_forward = kind.forward is not nn.LayerNorm.forward
        return isinstance(layer, nn.RMSNorm) or (foreign and own_forward)

    @staticmethod
    def obstacle(layer: nn.Module) -> str | None:
        """Tries the proof for a usual call, with gradients, in the layer's present mode."""
        if len(inspect.signature(layer.forward).parameters) != 1:
            return "its forward takes more than one input"
        weight = getattr(layer, "weight", None)
        if isinstance(weight, Tensor):
            # With one element, a weight would pass for that of a row of one.
            width = max(weight.numel(), 2)
            weight = torch.empty(weight.shape, dtype=weight.dtype, device="cpu")
        else:
            shape = getattr(layer, "normalized_shape", None)
            weight, width = None, shape[-1] if isinstance(shape, tuple) and shape else 2
        dtype = torch.float32 if weight is None else weight.dtype
        x = torch.empty(0, 0, width, dtype=dtype, device="cpu")
        with torch.enable_grad():
            proof = prove(type(layer), layer, x, weight)
        return f"it is no plain RMS norm: {proof}" if isinstance(proof, str) else None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # torch.compile fuses the layer's own ops with their neighbours, as it cannot fuse ours.
        if len(args) + len(kwargs) != 1 or is_dynamo_compiling():
            return super().forward(*args, **kwargs)
        x = args[0] if args else next(iter(kwargs.values()))  # Each package has its name for it.
        weight = getattr(self, "weight", None)
        if is_ordinary_call(x, weight) and _is_row_major(x):
            proof = prove(self.original, self, x, weight)
            if not isinstance(proof, str):
                eps, result_dtype, common_dtype = proof
                if common_dtype is not None and weight is not None:
                    x, weight = x.to(common_dtype), weight.to(common_dtype)
                try:
                    y = rms_norm(x, weight, eps)
                    return y if y.dtype is result_dtype else y.to(result_dtype)
                except DECLINED:
                    pass
        return super().forward(*args, **kwargs)


def _is_row_major(x: Tensor) -> bool:
    """Our result is contiguous. PyTorch's has its dimensions in the same order in memory as x,
    which a later `view` may rely on."""
    if x.layout is not torch.strided or x.is_nested or not x.dim():
        return False
    if x.is_contiguous():
        return True
    strides = [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]
    return strides == sorted(strides, reverse=True)
