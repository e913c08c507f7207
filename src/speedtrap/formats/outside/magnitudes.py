"""How large a tensor's values are: overall, and around each element.

A tensor may take a tenth of the GPU's memory, so these functions work in place where they can.
"""

import math
from functools import reduce

import torch
from torch import Tensor

_SHORTEST_SLICE = 8
_LEEWAY = 4
_LARGEST_IN_FLOAT64 = 1 << 22


def magnitudes(x: Tensor) -> Tensor:
    """Absolute values in fp32, with 0 for those that are not finite."""
    return x.to(torch.float32, copy=True).abs_().nan_to_num_(0.0, 0.0)


def _norm(sizes: Tensor, dim: int | None = None) -> Tensor:
    """Squares of fp32 values can overflow or vanish, which a small tensor can afford to avoid."""
    dtype = torch.float64 if sizes.numel() <= _LARGEST_IN_FLOAT64 else None
    norm: Tensor = torch.linalg.vector_norm(sizes, dim=dim, keepdim=dim is not None, dtype=dtype)
    return norm.float().nan_to_num_(0.0, 0.0)


def rms(sizes: Tensor) -> Tensor:
    return _norm(sizes) / math.sqrt(max(sizes.numel(), 1))


def has_rows_and_columns(x: Tensor) -> bool:
    return sum(size >= _SHORTEST_SLICE for size in x.shape) > 1


def nearby_rms(sizes: Tensor) -> Tensor:
    """For each element, the smallest rms of a row, a column or any other line through it.

    Zeros are left out, as a ReLU's or a mask's say nothing of the size of the rest. Where there are
    only zeros it is the rms of all. The result broadcasts to `sizes`.
    """
    dims = [dim for dim, size in enumerate(sizes.shape) if size >= _SHORTEST_SLICE]
    lines = [_norm(sizes, dim) / sizes.sign().sum(dim, keepdim=True).sqrt_() for dim in dims]
    nearby = reduce(torch.fmin, lines, sizes.new_full((), math.inf))
    return nearby.masked_fill_(nearby.isinf(), rms(sizes))


def within_reach(overall: Tensor, nearby: Tensor) -> Tensor:
    """`overall`, unless the size near an element is several times smaller or larger. So an even
    tensor has one scale, which is free of the noise of the estimates. It overwrites `nearby`."""
    least = nearby / _LEEWAY
    return nearby.mul_(_LEEWAY).clamp_(max=overall).clamp_(min=least)


def local_scale(x: Tensor) -> Tensor:
    """The size of the values around each element. It broadcasts to x."""
    sizes = magnitudes(x)
    overall, nearby = rms(sizes), nearby_rms(sizes)
    del sizes
    return within_reach(overall, nearby)


def error_scale(value: Tensor, sensitivity: Tensor, each_alone: bool) -> Tensor:
    """What the errors of each element are measured in: see S in docs/method.md.

    `sensitivity` is how far each element moves for a relative change of the inputs. `each_alone`
    is for an output whose neighbouring elements say little of each other, such as sums of rows.
    """
    sizes = magnitudes(value)
    overall = rms(sizes)
    own = torch.maximum(sizes, sensitivity, out=sizes)
    nearby = nearby_rms(own)
    if each_alone:
        nearby = torch.where(own > 0, torch.minimum(nearby, own * _LEEWAY), nearby)
    return torch.maximum(within_reach(overall, nearby), own.div_(_LEEWAY), out=own)
