from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.library import autocast
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped
from speedtrap.ops.softmax.launch import result_shape


def softmax(x: Tensor, *, kernel: str | None = None) -> Tensor:
    """The softmax of x along its last dimension."""
    result: Tensor = _OP.call(kernel, (x,))
    return result


def _gradients(wanted: Sequence[bool], grad: Tensor, output: Tensor) -> list[Tensor]:
    return [torch.ops.aten._softmax_backward_data(grad, output, -1, output.dtype)]


_OP = Operator(
    "softmax(Tensor x, str? kernel=None) -> Tensor",
    shaped(result_shape),
    Gradient(_gradients, keep=lambda output, x: (output,)),
    autocast.fp32_like("softmax.int"),
)
