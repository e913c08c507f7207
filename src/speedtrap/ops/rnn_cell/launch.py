"""What every rnn_cell kernel shares: validation, and turning the operands into plain matrices."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.ops.arguments import check_alike
from speedtrap.ops.linear.launch import as_rows

Shape = tuple[int, ...]
Function = Callable[..., tuple[Tensor, Tensor]]


class Cell(NamedTuple):
    """Matrices and biases whose last dimension has stride 1. The batch is not empty."""

    x: Tensor
    hidden: Tensor
    i2h_weight: Tensor
    i2h_bias: Tensor | None
    h2o_weight: Tensor
    h2o_bias: Tensor | None
    output: Tensor
    new_hidden: Tensor


def _check_shape(name: str, x: Tensor | None, shape: Shape, reason: str) -> None:
    if x is not None and x.shape != shape:
        raise UsageError(f"{name} has shape {[*x.shape]}, but must have {[*shape]}: {reason}")


def result_shapes(
    x: Tensor,
    hidden: Tensor,
    i2h_weight: Tensor,
    i2h_bias: Tensor | None,
    h2o_weight: Tensor,
    h2o_bias: Tensor | None,
) -> tuple[Shape, Shape]:
    """The shapes of the output and the new state, or an error that names the argument at fault."""
    biases = {"i2h_bias": i2h_bias, "h2o_bias": h2o_bias}
    given = {name: bias for name, bias in biases.items() if bias is not None}
    check_alike(x=x, hidden=hidden, i2h_weight=i2h_weight, h2o_weight=h2o_weight, **given)
    for name, rows in (("x", x), ("hidden", hidden)):
        if rows.dim() == 0:
            raise UsageError(f"{name} must have at least 1 dimension, but is a scalar")
    if h2o_weight.dim() != 2:
        raise UsageError(f"h2o_weight must have 2 dimensions, but has shape {[*h2o_weight.shape]}")
    (*batch, inputs), units, outputs = x.shape, hidden.shape[-1], h2o_weight.shape[0]
    _check_shape("hidden", hidden, (*batch, units), "one row for each row of x")
    reason = "a row for each column of hidden, and the columns of x and hidden together"
    _check_shape("i2h_weight", i2h_weight, (units, inputs + units), reason)
    _check_shape("i2h_bias", i2h_bias, (units,), "one element for each row of i2h_weight")
    _check_shape("h2o_weight", h2o_weight, (outputs, units), "as many columns as hidden")
    _check_shape("h2o_bias", h2o_bias, (outputs,), "one element for each row of h2o_weight")
    return (*batch, outputs), (*batch, units)


def _matrix(x: Tensor) -> Tensor:
    x = as_rows(x)
    return x if x.stride(1) == 1 else x.contiguous()


def as_rnn_cell(run: Callable[[Cell], None]) -> Function:
    """The whole op from a kernel that takes only a `Cell`."""

    def rnn_cell(
        x: Tensor,
        hidden: Tensor,
        i2h_weight: Tensor,
        i2h_bias: Tensor | None,
        h2o_weight: Tensor,
        h2o_bias: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        operands = x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias
        shapes = result_shapes(*operands)
        if x.is_cuda and x.get_device() != torch.cuda.current_device():
            with torch.cuda.device(x.device):
                return rnn_cell(*operands)
        output, new_hidden = x.new_empty(shapes[0]), x.new_empty(shapes[1])
        if output.numel() or new_hidden.numel():
            first = _matrix(i2h_weight), None if i2h_bias is None else i2h_bias.contiguous()
            second = _matrix(h2o_weight), None if h2o_bias is None else h2o_bias.contiguous()
            results = _matrix(output), _matrix(new_hidden)
            run(Cell(_matrix(x), _matrix(hidden), *first, *second, *results))
        return output, new_hidden

    return rnn_cell
