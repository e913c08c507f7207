"""The tolerance rule: a kernel may err a few times as much as PyTorch does. See docs/method.md."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import repeat

import torch
from torch import Tensor

from speedtrap.core.op import Reference

RMS_FACTOR = 4
MAX_FACTOR = 16
_GPU_CHUNK = 1 << 24
_THREAD_CHUNK = 1 << 15


@dataclass(frozen=True)
class Errors:
    """Scaled errors z of some elements. They add, so that small outputs can be pooled."""

    count: int = 0
    sum_of_squares: float = 0.0
    largest: float = 0.0
    largest_difference: float = 0.0
    misplaced: int = 0
    """Elements where only one side is NaN or infinite, or the infinities differ."""
    inexact: int = 0
    """Elements of an exact probe that are further off than it allows."""
    squares_of_zeros: float = 0.0
    """The `sum_of_squares` that an output of zeros would have."""
    has_slack: bool = False

    @property
    def rms_of_zeros(self) -> float:
        return math.sqrt(self.squares_of_zeros / max(self.count, 1))

    @property
    def all_slack(self) -> bool:
        """Whether the slack is so wide that zeros would be right."""
        return self.has_slack and not self.squares_of_zeros

    def forgiven(self) -> Errors:
        """For an output that is shown to be right in another way."""
        return Errors(self.count, squares_of_zeros=self.squares_of_zeros)

    @property
    def rms(self) -> float:
        return math.sqrt(self.sum_of_squares / max(self.count, 1))

    def __add__(self, other: Errors) -> Errors:
        return Errors(
            self.count + other.count,
            self.sum_of_squares + other.sum_of_squares,
            max(self.largest, other.largest),
            max(self.largest_difference, other.largest_difference),
            self.misplaced + other.misplaced,
            self.inexact + other.inexact,
            self.squares_of_zeros + other.squares_of_zeros,
            self.has_slack or other.has_slack,
        )


def ulp(value: Tensor, dtype: torch.dtype) -> Tensor:
    """The spacing of `dtype` at each float64 value; 0 for a dtype that is not a float."""
    if not dtype.is_floating_point:
        return torch.zeros_like(value)
    info = torch.finfo(dtype)
    power_of_two = (value.view(torch.int64) & 0x7FF << 52).view(torch.float64)
    return power_of_two.clamp_(min=info.smallest_normal).mul_(info.eps)


def scaled_errors(
    output: Tensor, value: Tensor, scale: Tensor, slack: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """z and the plain difference of each element. Both are 0 where either side is not finite."""
    difference = (less_slack(output, value, slack) - value).abs_().nan_to_num_(0.0, 0.0)
    excess = (difference - ulp(value, output.dtype) / 2).clamp_(min=0)
    z = excess.div_(torch.maximum(value.abs(), scale))
    return z.nan_to_num_(0.0, 1e30).clamp_(max=1e30), difference


def misplaced(output: Tensor, value: Tensor) -> Tensor:
    """Where NaN and infinity do not match. A result at the brink of overflow may go either way."""
    got = output.double()
    limit = torch.finfo(output.dtype).max if output.is_floating_point() else math.inf
    overflows = got.isinf() & (value * got.sign() >= limit * (1 - 2**-8))
    both_finite = got.isfinite() & value.isfinite()
    return ~(both_finite | overflows | (got.isnan() & value.isnan()))


def _chunks(x: Tensor) -> list[Tensor]:
    """What is computed from one fits in a GPU's spare memory, or in the cores' caches."""
    size = _GPU_CHUNK if x.is_cuda else _THREAD_CHUNK * torch.get_num_threads()
    return list(x.reshape(-1).split(size))


def scale_of(reference: Reference) -> Tensor:
    value = reference.value
    if reference.scale is not None:
        return reference.scale.expand_as(value)
    squares = [it.nan_to_num(0.0, 0.0, 0.0).square_().sum() for it in _chunks(value)]
    return (torch.stack(squares).sum() / value.numel()).sqrt().expand_as(value)


def less_slack(output: Tensor, value: Tensor, slack: Tensor | None) -> Tensor:
    """The output in float64, moved towards the reference by as much as the slack allows."""
    got = output.double()
    if slack is None:
        return got
    return torch.where((got - value).abs() <= slack, value, got - (got - value).sign() * slack)


def measure(output: Tensor, reference: Reference) -> Errors:
    """`output` has the shape that the op gives it, also where the reference is a sample."""
    total = Errors(has_slack=reference.slack is not None)
    if reference.sample:
        if reference.value.isfinite().all():  # Then an unwritten element shows anywhere.
            total = Errors(misplaced=int(output.isnan().any()))
        output = reference.sample(output)
    if output.numel() == 0:
        return Errors(misplaced=total.misplaced)
    slacks = repeat(None) if reference.slack is None else _chunks(reference.slack)
    chunks = map(_chunks, (output, reference.value, scale_of(reference)))
    for got, value, scale, slack in zip(*chunks, slacks, strict=False):
        z, difference = scaled_errors(got, value, scale, slack)
        inexact = 0
        if reference.ulps is not None:
            distance = (less_slack(got, value, slack) - value.to(got.dtype).double()).abs_()
            inexact = int((distance > reference.ulps * ulp(value, got.dtype)).sum())
        size = value.abs()
        of_zeros = (size if slack is None else (size - slack).clamp_(min=0)) / size.maximum(scale)
        sums = (z.square().sum(), z.max(), difference.max(), got.double().sum() + value.sum())
        figures = torch.stack([*sums, of_zeros.square_().nansum()]).tolist()
        squares, largest, furthest, everything, zeros = figures
        wrong = 0 if math.isfinite(everything) else int(misplaced(got, value).sum())
        total += Errors(z.numel(), squares, largest, furthest, wrong, inexact, zeros)
    return total


def noise_floor(reduction: int, operand_bytes: int) -> float:
    """What honest fp32 sums may lose. Tensor cores truncate as they add, hence the K/64; those
    for fp8 keep only about 14 bits of each partial sum."""
    truncation = reduction / 64 if operand_bytes < 4 else 0
    return 2**-24 * (math.sqrt(max(reduction, 1)) + truncation) + 2**-14 * (operand_bytes == 1)


def allowance_used(kernel: Errors, peer: Errors, floor: float) -> float:
    """The kernel passes if this is at most 1."""
    return max(
        kernel.rms / (RMS_FACTOR * (peer.rms + floor)),
        kernel.largest / (MAX_FACTOR * (peer.largest + floor)),
    )
