from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import silu

from speedtrap.library import autocast
from speedtrap.library.functions.linear import linear, through_activation, through_layer
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.swiglu.launch import result_shape


def swiglu(x: Tensor, weight: Tensor, *, kernel: str | None = None) -> Tensor:
    """`silu(x @ gate.T) * (x @ up.T)`, where `weight` is the rows of gate, then those of up."""
    result: Tensor = _OP.call(kernel, (x, weight))
    return result


def _gradients(
    wanted: Sequence[bool], grad: Tensor, x: Tensor, weight: Tensor
) -> list[Tensor | None]:
    # The fused kernel stores neither projection, so both are computed again.
    gate, up = linear(x, weight).tensor_split(2, -1)
    both = torch.cat([through_activation(grad * up, gate, "silu"), grad * silu(gate)], -1)
    return through_layer(wanted, both, x, weight)


_OP = Operator(
    "swiglu(Tensor x, Tensor weight, str? kernel=None) -> Tensor",
    shaped(result_shape),
    Gradient(_gradients),
    autocast.narrow,
)
