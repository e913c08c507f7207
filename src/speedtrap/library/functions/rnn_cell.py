from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.library import autocast
from speedtrap.library.functions.linear import through_layer
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator
from speedtrap.ops.rnn_cell.launch import result_shapes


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
    inputs = (x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias)
    result: tuple[Tensor, Tensor] = _OP.call(kernel, inputs)
    return result


def _outputs(*inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(inputs[0].new_empty(shape) for shape in result_shapes(*inputs))


def _keep(outputs: Sequence[Tensor], *inputs: Tensor) -> tuple[Tensor, ...]:
    x, hidden, i2h_weight, _, h2o_weight, _ = inputs
    return x, hidden, i2h_weight, h2o_weight, outputs[1]


def _gradients(
    wanted: Sequence[bool], of_output: Tensor, of_state: Tensor, *kept: Tensor
) -> list[Tensor | None]:
    x, hidden, i2h_weight, h2o_weight, state = kept
    via_output, *of_h2o = through_layer((True, *wanted[4:]), of_output, state, h2o_weight)
    assert via_output is not None
    of_sums = torch.ops.aten.tanh_backward(of_state + via_output, state)
    of_joined, *of_i2h = through_layer(
        (any(wanted[:2]), *wanted[2:4]), of_sums, torch.cat([x, hidden], -1), i2h_weight
    )
    if of_joined is None:
        return [None, None, *of_i2h, *of_h2o]
    return [*of_joined.split_with_sizes([x.shape[-1], hidden.shape[-1]], -1), *of_i2h, *of_h2o]


_OP = Operator(
    "rnn_cell(Tensor x, Tensor hidden, Tensor i2h_weight, Tensor? i2h_bias, Tensor h2o_weight,"
    " Tensor? h2o_bias, str? kernel=None) -> (Tensor, Tensor)",
    _outputs,
    Gradient(_gradients, _keep),
    autocast.narrow,
)
