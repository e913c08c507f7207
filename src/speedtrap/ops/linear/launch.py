"""What every linear kernel shares: flattening x to a matrix."""

from collections.abc import Callable

from torch import Tensor

from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.linear.activations import ACTIVATIONS


def _write_bias(out: Tensor, bias: Tensor, activation: str | None) -> None:
    out.copy_(ACTIVATIONS[activation](bias))


def prepare_linear(
    record: Callable[..., None],
    steps: Steps,
    x: TensorSpec,
    weight: TensorSpec,
    bias: TensorSpec | None,
    activation: str | None,
    out: TensorSpec,
) -> None:
    """`record` gets the other arguments with x and out as matrices, a contiguous bias, and no size
    of zero."""
    if x.shape[-1]:
        bias = bias and steps.contiguous(bias)
        record(steps, steps.flatten(x, 1), weight, bias, activation, steps.flatten(out, 1))
    elif bias:
        steps.call(_write_bias, out, bias, activation)
    else:
        steps.zero(out)
