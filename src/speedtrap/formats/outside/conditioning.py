"""Tries a case on the problem's own code, to see whether a kernel can be judged on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from speedtrap.formats.outside.magnitudes import local_scale, magnitudes, rms
from speedtrap.formats.outside.oracle import ProblemOracle

_FAR_OFF = 0.05
"""Beyond this relative error, rounding no longer acts in proportion, and the rule is a gamble."""
_ROUNDINGS = 4 * 2**-24
"""What an honest kernel errs in fp32, in units of an output's sensitivity."""
_LARGEST_SCORE_ERROR = 0.25
_SAME = 1e-11
_LARGEST_SUMMED = 1 << 24


def has_nan(outputs: Sequence[Tensor]) -> bool:
    return any(bool(x.isnan().any()) for x in outputs)


def _relative(error: Tensor, value: Tensor) -> float:
    """It overwrites `error`."""
    scale = local_scale(value)
    return float(rms(error.div_(magnitudes(value).clamp_(min=scale)).nan_to_num_(0.0, 1e9)))


def _errors_of_peer(oracle: ProblemOracle, precision: str) -> list[Tensor] | None:
    """None if its shapes differ, or its NaNs and infinities are in other places."""
    outputs, errors = oracle.peer(precision), []
    if [x.shape for x in outputs] != [x.shape for x in oracle.values]:
        return None
    for value in oracle.values:
        x = outputs.pop(0).to(torch.float64, copy=True)
        if not torch.equal(_is_finite(x), _is_finite(value)):
            return None
        errors.append(magnitudes(x.sub_(value)))
    return errors


def _is_finite(x: Tensor) -> Tensor:
    """`isfinite` would make a copy of x."""
    return (x < math.inf).logical_and_(x > -math.inf)


def is_well_conditioned(oracle: ProblemOracle, precision: str, only_finite: bool) -> bool:
    """Whether PyTorch, in the case's own dtype, stays near the float64 result; or, with
    `only_finite`, at least has its NaNs and infinities in the same places."""
    errors = _errors_of_peer(oracle, precision)
    if errors is None or only_finite:
        return errors is not None
    if oracle.score_error > _LARGEST_SCORE_ERROR:
        return False
    if any(_relative(errors.pop(0), value) > _FAR_OFF for value in oracle.values):
        return False
    moves = zip(oracle.sensitivities(), oracle.values, strict=True)
    return all(_relative(it.mul_(_ROUNDINGS), value) <= _FAR_OFF for it, value in moves)


@dataclass(frozen=True)
class Checksum:
    """Tells whether two tensors are equal but for the rounding of float64."""

    sums: tuple[float, float]
    size: float

    @classmethod
    def of(cls, x: Tensor) -> "Checksum":
        x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
        if x.itemsize == 1 and x.is_floating_point():  # Packed formats have no cast.
            x = x.view(torch.uint8)
        flat = x.flatten()[:: x.numel() // _LARGEST_SUMMED | 1].double().nan_to_num(0.0, 0.0, 0.0)
        weights = torch.arange(len(flat), device=x.device, dtype=flat.dtype).sin_()
        return cls((float(flat.sum()), float(flat @ weights)), float(flat.norm(1)))

    def matches(self, other: "Checksum") -> bool:
        gaps = (abs(x - y) for x, y in zip(self.sums, other.sums, strict=True))
        return max(gaps) <= _SAME * self.size
