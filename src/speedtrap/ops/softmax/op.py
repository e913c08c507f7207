"""softmax(x): x is rows x cols, and each row of the result sums to 1."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.op import Inputs, Reference
from speedtrap.library import autocast
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.ops.inputs import Draw
from speedtrap.ops.rowwise.launch import row_args
from speedtrap.ops.rowwise.rows import RowOp, row_reference, some_rows
from speedtrap.ops.softmax.training import BACKWARD
from speedtrap.toolchains.native import Binary


def softmax(x: Tensor, *, kernel: str | None = None) -> Tensor:
    """The softmax of x along its last dimension."""
    return OP.call(kernel, x)


class Softmax(RowOp[Tensor]):
    autocast = autocast.fp32_like("softmax.int")
    distributions = (*RowOp.distributions, "negative", "far-negative", "masked")

    def saved(self, output: Tensor, *inputs: Any) -> Sequence[Any]:
        return [output]

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor]:
        return [BACKWARD.run(*values)]

    def own_steps(self) -> list[Operator[Any]]:
        return [BACKWARD]

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        x, out = operands
        steps.run(binary, self.args, **row_args(steps, x, out))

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

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        (x,), sample = inputs, some_rows(case, inputs[0].device)
        return [row_reference(self.eager((sample(x) if sample else x).double()), sample)]


OP = Softmax(softmax)
