"""Lets a task's own checker decide where several answers are right, as for eigenvectors.

Most checkers are a loose `allclose`, so a small error stays the rule's to judge.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.formats.outside.arithmetic import NUDGE, Noise
from speedtrap.formats.outside.magnitudes import magnitudes, rms
from speedtrap.formats.outside.problem import Checker

_GROSS = 0.25


def differing_grossly(outputs: Sequence[Tensor], values: Sequence[Tensor]) -> set[int]:
    """The outputs in which some element is off by more than any rounding would explain."""

    def gross(x: Tensor, value: Tensor) -> bool:
        if not x.is_floating_point():
            return bool((x != value).any())
        sizes = magnitudes(value)
        return bool((magnitudes(x.double() - value) > _GROSS * sizes.clamp(min=rms(sizes))).any())

    return {at for at, pair in enumerate(zip(outputs, values, strict=True)) if gross(*pair)}


def slightly_off(outputs: Sequence[Tensor]) -> list[Tensor]:
    """As another honest kernel might round them."""
    noise = Noise(0)
    return [
        (x.double() + noise.relative(x.float(), NUDGE)).to(x.dtype) if x.is_floating_point() else x
        for x in outputs
    ]


def _mirrored(x: Tensor, own: Tensor) -> Tensor:
    """As far from the problem's own output as x is, on the other side."""
    mirrored = 2 * own.double() - x.double()
    if not x.is_floating_point():
        mirrored = mirrored.remainder(own.max().double() + 1)  # An index stays in range.
    return mirrored.to(x.dtype)


def vouches_for(
    checker: Checker, outputs: Sequence[Tensor], own: Sequence[Tensor], other: Sequence[Tensor]
) -> bool:
    """Whether the checker takes these outputs, and refuses fakes of each one that differs from the
    problem's `own`. `other` are those for another seed. A checker that only measures the distance
    takes the mirrored output too, and so vouches for nothing."""
    if not checker(outputs):
        return False
    for at in differing_grossly(outputs, [x.double() for x in own]):
        x = outputs[at]
        for fake in (torch.zeros_like(x), other[at], _mirrored(x, own[at])):
            differs = fake.shape == x.shape and not torch.equal(fake.double(), x.double())
            if differs and checker([*outputs[:at], fake, *outputs[at + 1 :]]):
                return False
    return True
