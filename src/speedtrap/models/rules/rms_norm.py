"""A norm, PyTorch's or another package's, becomes `speedtrap.rms_norm` for each call in which its
own forward is proved to compute that. `norms/` holds the proof.

One that multiplies by `1 + weight` becomes `speedtrap.gemma_rms_norm`.

Neither a name nor a trial run would do. Gemma's norm is called RMSNorm too, and other norms
differ only for 4-D inputs, only in training, or only in their gradients.
"""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.models.layer import DECLINED, Rule, is_ordinary_call, kernel_test, original_class
from speedtrap.models.norms.proof import Proof, prove
from speedtrap.ops.add_gemma_rms_norm.op import add_gemma_rms_norm
from speedtrap.ops.add_rms_norm.op import add_rms_norm
from speedtrap.ops.gemma_rms_norm.op import OP as GEMMA
from speedtrap.ops.gemma_rms_norm.op import gemma_rms_norm
from speedtrap.ops.rms_norm.op import rms_norm

_has_gemma_kernel = kernel_test(GEMMA)


def _usual_proof(layer: nn.Module) -> Proof | str:
    """For a usual call, with gradients, in the layer's present mode."""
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
        return prove(original_class(layer), layer, x, weight)


class RmsNorm(Rule):
    @property
    def op(self) -> str:  # type: ignore[override]
        return "gemma_rms_norm" if getattr(_usual_proof(self), "adds_one", False) else "rms_norm"

    @staticmethod
    def matches(layer: nn.Module) -> bool:
        kind = type(layer)
        foreign = "norm" in kind.__name__.lower() and not kind.__module__.startswith("torch.")
        own_forward = kind.forward is not nn.LayerNorm.forward
        return isinstance(layer, nn.RMSNorm) or (foreign and own_forward)

    @staticmethod
    def obstacle(layer: nn.Module) -> str | None:
        if len(inspect.signature(layer.forward).parameters) != 1:
            return "its forward takes more than one input"
        proof = _usual_proof(layer)
        return f"it is no plain RMS norm: {proof}" if isinstance(proof, str) else None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # Each package has its own name for the input.
        inputs = (*args, *kwargs.values())
        if len(inputs) == 1 and (proof := self._proof_for(x := inputs[0])):
            order = None if x.is_contiguous() else _order_in_memory(x)
            if order is None or (proof.keeps_order and order[-1] == x.dim() - 1):
                try:
                    return self._normalised(x, proof, order)
                except DECLINED:
                    pass
        return super().forward(*args, **kwargs)

    def with_residual(self, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor] | None:
        """For `rewrites/residual_norm.py`, which has checked the two tensors against each other."""
        proof = self._proof_for(x)
        if not proof or proof.common_dtype or proof.result_dtype is not x.dtype:
            return None
        fused = add_gemma_rms_norm if proof.adds_one else add_rms_norm
        return fused(x, residual, getattr(self, "weight", None), proof.eps)

    def _proof_for(self, x: Any) -> Proof | None:
        weight = getattr(self, "weight", None)
        # torch.compile fuses the layer's own ops with their neighbours, as it cannot fuse ours.
        if is_dynamo_compiling() or not is_ordinary_call(x, weight):
            return None
        if x.layout is not torch.strided or x.is_nested or not x.dim():
            return None
        proof = prove(self.original, self, x, weight)
        if isinstance(proof, str) or (proof.adds_one and not _has_gemma_kernel(x.device, x.dtype)):
            return None
        return proof

    def _normalised(self, x: Tensor, proof: Proof, order: list[int] | None) -> Tensor:
        weight = getattr(self, "weight", None)
        if proof.common_dtype is not None and weight is not None:
            x, weight = x.to(proof.common_dtype), weight.to(proof.common_dtype)
        norm = gemma_rms_norm if proof.adds_one else rms_norm
        if order is None:
            y = norm(x, weight, proof.eps)
        else:
            y = norm(x.permute(order), weight, proof.eps).movedim([*range(x.dim())], order)
        return y if y.dtype is proof.result_dtype else y.to(proof.result_dtype)


def _order_in_memory(x: Tensor) -> list[int] | None:
    """Its dimensions from the outermost to the innermost; None if that is their own order.

    Our result is contiguous. PyTorch's has its dimensions in the same order in memory as x, which a
    later `view` may rely on.
    """
    strides = [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]
    if strides == sorted(strides, reverse=True):
        return None
    return sorted(range(x.dim()), key=lambda axis: -x.stride()[axis])
