"""Other projects' products, to race against."""

from importlib import import_module

from torch import Tensor

from speedtrap.core.errors import Unsupported


def _check(a: Tensor, b: Tensor) -> None:
    for x in (a, b):
        if x.requires_grad:
            raise Unsupported("it has no backward pass")
        is_dense = x.dim() == 2 and x.numel() and (x.is_contiguous() or x.mT.is_contiguous())
        if not is_dense or x.data_ptr() % 16 or max(x.stride()) % 8 or b.shape[1] % 8:
            raise Unsupported("it is raced on dense matrices whose rows are multiples of 16 bytes")


def deep_gemm(a: Tensor, b: Tensor) -> Tensor:
    _check(a, b)
    out = a.new_empty(len(a), b.shape[1])
    import_module("deep_gemm").bf16_gemm_nt(a, b.mT, out)
    return out


def quack(a: Tensor, b: Tensor) -> Tensor:
    _check(a, b)
    out: Tensor = import_module("quack.gemm_interface").gemm(a, b)
    return out
