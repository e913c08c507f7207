"""softmax(x): x is rows x cols, and each row of the result sums to 1."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.op import Inputs
from speedtrap.ops.inputs import Draw
from speedtrap.ops.rowwise.rows import RowOp


class Softmax(RowOp):
    name = "softmax"
    source = Path(__file__)
    distributions = (*RowOp.distributions, "negative", "far-negative", "masked")

    def values(self, case: Case, draw: Draw) -> Tensor:
        x = super().values(case, draw)
        if case.distribution == "negative":  # Shows a maximum that starts at 0, or padding of 0.
            return x - 120
        if case.distribution == "far-negative":  # Shows a maximum that starts at a finite value.
            return x.round() * 512 - (6e4 if case.dtype == "fp16" else 2**20)
        if case.distribution == "masked" and x.numel():  # As in attention: -inf at either end.
            rows, cols = x.shape
            hidden = torch.arange(cols, device=x.device) > draw.indices((rows, 1), 0, cols)
            hidden[1::2] = hidden[1::2].flip(1)
            return x.masked_fill_(hidden, -math.inf)
        return x

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        return (self.make_rows(case, Draw(seed, device, case.dtype)),)

    def eager(self, *inputs: Any) -> Tensor:
        (x,) = inputs
        return torch.softmax(x, -1)

    def exact(self, x: Tensor, *extras: Any) -> Tensor:
        return torch.softmax(x, -1)


OP = Softmax()
