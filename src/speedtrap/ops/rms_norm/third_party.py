"""Other projects' RMSNorm, to race against."""

from importlib import import_module

from torch import Tensor

from speedtrap.ops.rowwise.third_party import as_matrix


def liger(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    function = import_module("liger_kernel.ops.rms_norm").LigerRMSNormFunction
    # In Gemma's mode it rounds once, as we do. Its backward pass is told to leave its inputs alone.
    out: Tensor = function.apply(as_matrix(x, most_cols=1 << 16), weight, eps, 0.0, "gemma", False)
    return out.view(x.shape)


def quack(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    out: Tensor = import_module("quack.rmsnorm").rmsnorm(as_matrix(x, cols_by=8), weight, eps=eps)
    return out.view(x.shape)
