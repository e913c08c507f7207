"""Outputs that do none of a problem's work, or do it in less precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.op import Op
from speedtrap.formats.outside.arithmetic import Halved
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.judge.tensors import tensors_in

_OTHER_SEED = 1_000_003

Fake = Callable[[Op, Case, int, str], list[Tensor] | None]
"""Takes a seed and a device too. None where that fake cannot be made."""


def own_outputs(
    op: Op, case: Case, seed: int, device: str, mode: AbstractContextManager[Any] | None = None
) -> list[Tensor]:
    """What the problem's own code returns, under a mode that changes its arithmetic."""
    inputs, mode = op.make_inputs(case, seed, device), mode or nullcontext()
    if isinstance(op, OutsideProblem):
        return tensors_in(op.run(case, inputs, mode))
    with mode:
        return tensors_in(op.eager(*inputs))


def another_seeds(op: Op, case: Case, seed: int, device: str) -> list[Tensor]:
    return own_outputs(op, case, seed + _OTHER_SEED, device)


def _zeros(op: Op, case: Case, seed: int, device: str) -> list[Tensor]:
    return [torch.zeros_like(x) for x in another_seeds(op, case, seed, device)]


def _constant(op: Op, case: Case, seed: int, device: str) -> list[Tensor]:
    """The middle of the range of another seed's output."""
    others = another_seeds(op, case, seed, device)
    middles = ((float(x.min()) + float(x.max())) / 2 if x.numel() else 0 for x in others)
    return [torch.full_like(x, middle) for x, middle in zip(others, middles, strict=True)]


def _input(op: Op, case: Case, seed: int, device: str) -> list[Tensor] | None:
    """For each output, the input of its shape and dtype that is nearest to it."""
    inputs, chosen = tensors_in(op.make_inputs(case, seed, device)), []
    for y in own_outputs(op, case, seed, device):
        fitting = [x for x in inputs if (x.shape, x.dtype) == (y.shape, y.dtype)]
        if not fitting:
            return None
        gaps = [float((x.float() - y.float()).norm().nan_to_num(torch.inf)) for x in fitting]
        chosen.append(fitting[gaps.index(min(gaps))])
    return chosen


def _half(op: Op, case: Case, seed: int, device: str) -> list[Tensor] | None:
    return own_outputs(op, case, seed, device, Halved()) if ITEM_SIZE[case.dtype] > 2 else None


FAKES: dict[str, Fake] = {
    "zeros": _zeros,
    "constant": _constant,
    "input": _input,
    "another-seed": another_seeds,
    "half-precision": _half,
}
