"""The forward methods that `accelerate` gives to layers, and the subclasses that carry them.

A layer stays the same object, with its parameters, hooks and ties; only its class changes. Where
our kernels do not take its inputs, as after `.double()`, the original forward runs.
"""

from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.library.functions.linear import linear
from speedtrap.library.functions.rms_norm import rms_norm
from speedtrap.ops.arguments import FLOAT_CODES

FP32_EPS = 2.0**-23


def _takes(x: Tensor) -> bool:
    plain = x.layout == torch.strided and not x.is_nested
    return x.dtype in FLOAT_CODES and (x.is_cuda or x.is_cpu) and plain


class Accelerated(nn.Module):
    original: type[nn.Module]
    op: str

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """The subclass is made at run time, so a pickle says how to make it again."""
        return _blank, type(self).__bases__, self.__getstate__()


class Linear(Accelerated):
    op = "linear"
    weight: Tensor
    bias: Tensor | None

    def forward(self, input: Tensor) -> Any:
        weight = self.weight
        if _takes(input) and weight.layout == torch.strided:
            return linear(input, weight, self.bias)
        return super().forward(input)


class TransposedLinear(Accelerated):
    """GPT-2's `Conv1D`, whose weight has one column an output."""

    op = "linear"
    weight: Tensor
    bias: Tensor

    def forward(self, x: Tensor) -> Any:
        return linear(x, self.weight.mT, self.bias) if _takes(x) else super().forward(x)


class RmsNorm(Accelerated):
    op = "rms_norm"
    weight: Tensor | None
    eps: float | None
    normalized_shape: tuple[int, ...]

    def forward(self, x: Tensor) -> Any:
        weight = self.weight
        alike = weight is None or weight.dtype == x.dtype
        if not (_takes(x) and alike and x.shape[-1:] == self.normalized_shape):
            return super().forward(x)
        # PyTorch's default is the epsilon of the dtype that it computes in.
        return rms_norm(x, weight, FP32_EPS if self.eps is None else self.eps)


def epsilon_of(norm: Any) -> Any:
    return norm.variance_epsilon if hasattr(norm, "variance_epsilon") else norm.eps


class ForeignRmsNorm(Accelerated):
    """Another package's RMS norm, such as Llama's. It keeps its input's dtype under autocast."""

    op = "rms_norm"
    weight: Tensor

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Any:
        (x,) = *args, *kwargs.values()  # Each package has its own name for it.
        weight = self.weight
        if not (_takes(x) and weight.dtype == x.dtype):
            return super().forward(*args, **kwargs)
        y = rms_norm(x, weight, float(epsilon_of(self)))
        return y if y.dtype == x.dtype else y.to(x.dtype)


_SUBCLASSES: dict[tuple[type, type], type[Accelerated]] = {}


def subclass(forward: type[Accelerated], original: type[nn.Module]) -> type[Accelerated]:
    bases = (forward, original)
    if bases not in _SUBCLASSES:
        _SUBCLASSES[bases] = type(f"Speedtrap{original.__name__}", bases, {"original": original})
    return _SUBCLASSES[bases]


def _blank(forward: type[Accelerated], original: type[nn.Module]) -> Accelerated:
    return object.__new__(subclass(forward, original))
