"""The shortest way into a kernel, for ops so small that the host's work is all that they cost."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from speedtrap.core.errors import Unsupported, UsageError
from speedtrap.library import autocast
from speedtrap.library.choice import Function
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.elementwise.launch import result_shape


class Elementwise(Operator):
    """An op on two tensors that broadcast."""

    def __init__(self, name: str, gradient: Gradient) -> None:
        self._on_gpu: dict[tuple[int, torch.dtype], Function] = {}
        schema = f"{name}(Tensor a, Tensor b, str? kernel=None) -> Tensor"
        super().__init__(schema, shaped(result_shape), gradient, autocast.widest)

    def function(self, kernel: str | None, inputs: Sequence[Any]) -> Function:
        function, a = super().function(kernel, inputs), inputs[0]
        if kernel is None and a.is_cuda:
            self._on_gpu[a.get_device(), a.dtype] = function
        return function

    def call_on(self, kernel: str | None, a: Tensor, b: Tensor) -> Any:
        """`call`, with `watched` written out for two plain tensors. Autocast is not asked about:
        it changes only operands of different dtypes, and those the kernel refuses."""
        if not (
            is_dynamo_compiling()
            or kernel is not None
            or type(a) is not Tensor
            or type(b) is not Tensor
            or _len_torch_dispatch_stack()
            or _is_torch_function_mode_enabled()
            or _are_functorch_transforms_active()
            or _is_tracing()
            or forward_ad._current_level >= 0
            or a.requires_grad
            or b.requires_grad
            or a.is_neg()
            or b.is_neg()
        ) and (function := self._on_gpu.get((a.get_device(), a.dtype))):
            try:
                return function(a, b)
            except (UsageError, Unsupported):
                pass
        return self.call(kernel, (a, b))
