"""rnn_cell: one step of a recurrent network, with its output layer."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION, ITEM_SIZE
from speedtrap.core.errors import unknown
from speedtrap.core.op import Inputs, Reference
from speedtrap.library import autocast
from speedtrap.library.op import LibraryOp
from speedtrap.library.steps import Steps
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.linear.fused_step import through_layer
from speedtrap.ops.matmul.reference import product_in
from speedtrap.ops.rnn_cell.launch import cell_of
from speedtrap.toolchains.native import Binary

_DISTRIBUTIONS = ("normal", "uniform", "large", "small", "non-finite")
_SCALES = {"large": 30.0, "small": 2.0**-7}
_SIZES = [
    *[(0, 8, 8, 8), (4, 0, 16, 8), (4, 8, 0, 8), (4, 8, 16, 0), (1, 1, 1, 1), (1, 57, 128, 18)],
    *[(3, 16, 8, 200), (8, 1024, 256, 128), (9, 72, 136, 40), (17, 129, 67, 33), (5, 4104, 24, 8)],
    *[(70, 64, 264, 72), (2, 40, 1032, 520)],
]
_GPU_SIZES = [(16, 1024, 2304, 1000), (1100, 520, 1024, 264), (700, 1001, 1203, 77)]
_REFERENCE_ROWS = 2048


def rnn_cell(
    x: Tensor,
    hidden: Tensor,
    i2h_weight: Tensor,
    i2h_bias: Tensor | None,
    h2o_weight: Tensor,
    h2o_bias: Tensor | None,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor]:
    """One step of a recurrent network: `(output, new_hidden)`, where

    new_hidden = tanh(linear(cat(x, hidden), i2h_weight, i2h_bias))
    output = linear(new_hidden, h2o_weight, h2o_bias)
    """
    return OP.call(kernel, x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias)


def _layer(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """In float64: the sums, and the root of the summed squares of each one's terms."""
    sums, squares = [], []
    for part in weight.split(_REFERENCE_ROWS):
        sums.append(x @ part.double().mT)
        squares.append(x.square() @ part.double().square_().mT)
    scale = (torch.cat(squares, 1) + bias.double().square()).sqrt_()
    return torch.cat(sums, 1) + bias, scale.nan_to_num_(1.0, 1.0)


class RnnCell(LibraryOp[tuple[Tensor, Tensor]]):
    autocast = autocast.narrow
    dims = ("batch", "input", "hidden", "output")
    layouts = ("dense", "transposed", "padded", "offset", "stepped")
    suites = Path(__file__).with_name("suites.csv")

    def saved(self, output: tuple[Tensor, Tensor], *inputs: Any) -> Sequence[Any]:
        x, hidden, i2h_weight, _, h2o_weight, _ = inputs
        return x, hidden, i2h_weight, h2o_weight, output[1]

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        of_output, of_state, x, hidden, i2h_weight, h2o_weight, state = values
        via_output, *of_h2o = through_layer((True, *wanted[4:]), of_output, state, h2o_weight)
        of_sums = torch.ops.aten.tanh_backward(of_state + via_output, state)
        of_joined, *of_i2h = through_layer(
            (any(wanted[:2]), *wanted[2:4]), of_sums, torch.cat([x, hidden], -1), i2h_weight
        )
        if of_joined is None:
            return [None, None, *of_i2h, *of_h2o]
        return [*of_joined.split_with_sizes([x.shape[-1], hidden.shape[-1]], -1), *of_i2h, *of_h2o]

    def multiply_adds(self, output: tuple[Tensor, Tensor], *inputs: Any) -> int:
        x, _, i2h_weight, _, h2o_weight, _ = inputs
        return int(x.shape[:-1].numel() * (i2h_weight.numel() + h2o_weight.numel()))

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        steps.run(binary, self.args, **cell_of(steps, *operands).fields())

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        """Weights are scaled so that tanh is neither linear nor saturated."""
        if case.distribution not in _DISTRIBUTIONS:
            raise unknown("distribution", case.distribution, _DISTRIBUTIONS)
        batch, inputs, units, outputs = case.sizes(*self.dims)
        draw, scale = Draw(seed, device, case.dtype), _SCALES.get(case.distribution, 1.0)
        if case.distribution == "uniform":
            x = draw.uniform((batch, inputs))
        else:
            x = draw.normal((batch, inputs), scale)
        if case.distribution == "non-finite":
            x[0::4, :1], x[1::4, -1:] = math.inf, math.nan
        tensors = [x, draw.uniform((batch, units), -min(scale, 1), min(scale, 1))]
        for rows, cols in ((units, inputs + units), (outputs, units)):
            weight = draw.normal((rows, cols), max(cols, 1) ** -0.5)
            tensors += [weight, draw.normal([rows], min(scale, 1) / 2)]
        unmoved = 1 if case.layout == "transposed" else 0
        return tuple(it if it.dim() == unmoved else arrange(it, case.layout) for it in tensors)

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias = inputs
        hidden = torch.tanh(functional.linear(torch.cat((x, hidden), -1), i2h_weight, i2h_bias))
        return functional.linear(hidden, h2o_weight, h2o_bias), hidden

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias = inputs
        sums, scale = _layer(torch.cat((x, hidden), 1).double(), i2h_weight, i2h_bias)
        state, depth = sums.tanh_(), i2h_weight.shape[1]
        output = Reference(*_layer(state, h2o_weight, h2o_bias), reduction=depth)
        return [output, Reference(state, scale, reduction=depth)]

    def peer(self, inputs: Inputs, precision: str) -> tuple[Tensor, Tensor]:
        x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias = inputs
        if precision == FULL_PRECISION and x.is_cuda:
            return self.eager(*inputs)
        sums = product_in(precision, torch.cat((x, hidden), 1), i2h_weight.mT)
        hidden = torch.tanh(sums + i2h_bias)
        return product_in(precision, hidden, h2o_weight.mT) + h2o_bias, hidden

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [self.case(sizes, dtype) for sizes in _SIZES]
        varied = [(8, 64, 48, 24), (7, 45, 83, 19)]
        if device == "cuda":
            cases += [self.case(sizes, dtype) for sizes in _GPU_SIZES]
            varied += [(1032, 264, 1024, 136), (1000, 268, 2040, 1996)]
        for sizes in varied:
            cases += [self.case(sizes, dtype, distribution=it) for it in _DISTRIBUTIONS[1:]]
            cases += [self.case(sizes, dtype, layout=it) for it in self.layouts[1:]]
        return cases

    def neighbours(self, case: Case) -> list[Case]:
        shapes = ({dim: max(1, it + step) for dim, it in case.shape.items()} for step in (-1, 8))
        return [case, case.but(distribution="large"), *(case.but(shape=it) for it in shapes)]

    def default_dtype(self, device: str) -> str:
        return "fp32"

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case((8, 1024, 256, 128), dtype)]

    def flops(self, case: Case) -> int:
        batch, inputs, units, outputs = case.sizes(*self.dims)
        return 2 * batch * units * (inputs + units + outputs)

    def bytes(self, case: Case) -> int:
        batch, inputs, units, outputs = case.sizes(*self.dims)
        parameters = units * (inputs + units + outputs) + units + outputs
        return (parameters + batch * (inputs + 2 * units + outputs)) * ITEM_SIZE[case.dtype]


OP = RnnCell(rnn_cell)
