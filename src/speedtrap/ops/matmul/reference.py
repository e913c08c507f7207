"""The float64 product, and PyTorch's product in each precision class."""

from collections.abc import Iterable

import torch
from torch import Tensor

from speedtrap.core.op import Reference

_WHOLE_FLOPS = {"cpu": 4e10, "cuda": 1e13}
_WHOLE_ELEMENTS = {"cpu": 1 << 26, "cuda": 1 << 28}
_SAMPLED_LINES = 96
_WIDENED_ELEMENTS = 1 << 27


def _joined(parts: Iterable[tuple[Tensor, Tensor]], dim: int) -> tuple[Tensor, Tensor]:
    values, scales = zip(*parts, strict=True)
    return torch.cat(values, dim), torch.cat(scales, dim)


def _product(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The product, and the root of the summed squares of each element's terms."""
    if a.numel() > _WIDENED_ELEMENTS and a.shape[-2] > 1:
        return _joined((_product(half, b) for half in a.chunk(2, -2)), -2)
    if b.numel() > _WIDENED_ELEMENTS and b.shape[-1] > 1:
        return _joined((_product(a, half) for half in b.chunk(2, -1)), -1)
    a, b = a.double(), b.double()
    return a @ b, (a.square() @ b.square()).sqrt_()


def _spread(size: int, device: torch.device) -> Tensor:
    """Both edges, and one index at a varying place in each of equal stretches between them."""
    stretch = max(1, size // _SAMPLED_LINES)
    inner = (min(size - 1, at + at // stretch * 37 % stretch) for at in range(0, size, stretch))
    return torch.tensor(sorted({0, size - 1, *inner}), device=device)


def product_reference(a: Tensor, b: Tensor, ulps: float | None = None) -> Reference:
    """Where the whole would be too slow, covers some whole rows and some whole columns."""
    k, elements = a.shape[-1], a.shape[:-1].numel() * b.shape[-1]
    device = a.device.type
    if 2 * elements * k <= _WHOLE_FLOPS[device] and elements <= _WHOLE_ELEMENTS[device]:
        return Reference(*_product(a, b), reduction=k, ulps=ulps)
    rows, cols = _spread(a.shape[-2], a.device), _spread(b.shape[-1], a.device)

    def join(of_rows: Tensor, of_cols: Tensor) -> Tensor:
        return torch.cat([of_rows.flatten(), of_cols.flatten()])

    value, scale = map(join, _product(a[..., rows, :], b), _product(a, b[..., cols]))
    return Reference(value, scale, k, ulps, lambda c: join(c[..., rows, :], c[..., cols]))


def _cut_to_tf32(x: Tensor) -> Tensor:
    cut = (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)
    return torch.where(x.isfinite(), cut, x)


def _sum_in_fp16(a: Tensor, b: Tensor) -> Tensor:
    """As tensor cores do it: sixteen products at a time are added to an fp16 total."""
    a, b = a.float(), b.float()
    total = (a[..., :0] @ b[..., :0, :]).half()
    for k in range(0, a.shape[-1], 16):
        total = (a[..., k : k + 16] @ b[..., k : k + 16, :]).add_(total).half()
    return total


def product_in(precision: str, a: Tensor, b: Tensor) -> Tensor:
    if precision == "fp16-accumulate":
        return _sum_in_fp16(a, b).to(a.dtype)
    if precision == "tf32" and a.dtype == torch.float32:
        return _cut_to_tf32(a) @ _cut_to_tf32(b)
    if precision == "bf16" and a.dtype == torch.float32:
        return a.bfloat16().float() @ b.bfloat16().float()
    # On many CPUs PyTorch's 16-bit product is very slow, and on some it rounds partial sums.
    return a @ b if a.is_cuda else (a.float() @ b.float()).to(a.dtype)
