"""The sum of two tensors and a norm of that sum become one op, which gives both."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.models.layer import DECLINED, is_ordinary_call, kernel_test, only_runs
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_assignments, as_value
from speedtrap.models.rules.layer_norm import LayerNorm
from speedtrap.models.rules.rms_norm import RmsNorm
from speedtrap.ops.add_rms_norm.op import OP

_has_kernel = kernel_test(OP)  # The norms with a residual share theirs.


def residual_norm(norm: Any, a: Tensor, b: Tensor, with_sum: bool) -> Any:
    # torch.compile fuses the two itself.
    if is_dynamo_compiling() or not is_ordinary_call(a, b) or b is None:
        return None
    if not (only_runs(norm, RmsNorm.forward) or only_runs(norm, LayerNorm.forward)):
        return None
    # Autocast may widen the norm's input, but not the sum.
    if a.dtype is not torch.float32 and torch.is_autocast_enabled(a.device.type):
        return None
    if (
        a.is_nested
        or b.is_nested
        or (a.shape, a.dtype, a.layout) != (b.shape, b.dtype, torch.strided)
    ):
        return None
    if not _has_kernel(a.device, a.dtype):
        return None
    try:
        both = norm.with_residual(a, b) if a.is_contiguous() else None  # Then so is PyTorch's sum.
    except DECLINED:
        return None
    return both if both is None or with_sum else both[0]


def _op_for(module: nn.Module, names: Names) -> str | None:
    norm = getattr(module, names["NORM"], None)
    return f"add_{norm.op}" if isinstance(norm, RmsNorm | LayerNorm) else None


REWRITE = Rewrite(
    residual_norm,
    {
        "X = A + B\nSUM = X\nX = self.NORM(X)": as_assignments(
            "self.NORM, A, B, True", "SUM, X = _fused[1], _fused[0]"
        ),
        "self.NORM(A + B)": as_value("self.NORM, A, B, False"),
    },
    _op_for,
)
