"""What every linear kernel shares: validation, and flattening x to a matrix."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.errors import UsageError, unknown
from speedtrap.ops.arguments import check_alike

ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda z: z,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
ACTIVATION_CODES = {name: code for code, name in enumerate(ACTIVATIONS)}
"""The `Activation` of the native kernels."""

Run = Callable[[Tensor, Tensor, Tensor | None, str | None, Tensor], None]
"""`run(x, weight, bias, activation, out)`: x and out are matrices, bias and out are contiguous,
and no size is zero."""


def check_weight(x: Tensor, weight: Tensor) -> None:
    """For a weight with one row an output, as torch.nn.Linear keeps it."""
    check_alike(x=x, weight=weight)
    if x.dim() == 0:
        raise UsageError("x must have at least 1 dimension, but is a scalar")
    if weight.dim() != 2:
        raise UsageError(f"weight must have 2 dimensions, but has shape {[*weight.shape]}")
    if x.shape[-1] != weight.shape[1]:
        raise UsageError(
            f"weight has {weight.shape[1]} columns, but x has {x.shape[-1]} "
            f"(shapes {[*x.shape]} and {[*weight.shape]})"
        )


def result_shape(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> tuple[int, ...]:
    """The shape of the output, or an error that names the argument at fault."""
    check_weight(x, weight)
    outputs = weight.shape[0]
    if bias is not None:
        check_alike(x=x, bias=bias)
        if bias.shape != (outputs,):
            raise UsageError(f"bias has shape {[*bias.shape]}, but weight has {outputs} rows")
    if activation is not None and not (isinstance(activation, str) and activation in ACTIVATIONS):
        raise unknown("activation", str(activation), filter(None, ACTIVATIONS))
    return (*x.shape[:-1], outputs)


def as_rows(x: Tensor) -> Tensor:
    """x as a matrix with the same last dimension; a view where the strides allow."""
    return x if x.dim() == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])


def as_linear(run: Run) -> Callable[..., Tensor]:
    """The whole op from a kernel that takes only matrices that are not empty."""

    def linear(
        x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
    ) -> Tensor:
        shape = result_shape(x, weight, bias, activation)
        if x.is_cuda and x.get_device() != torch.cuda.current_device():
            with torch.cuda.device(x.device):
                return linear(x, weight, bias, activation)
        out = x.new_empty(shape)
        if x.shape[-1] == 0:
            return out.zero_() if bias is None else out.copy_(ACTIVATIONS[activation](bias))
        if out.numel():
            bias = None if bias is None else bias.contiguous()
            run(as_rows(x), weight, bias, activation, as_rows(out))
        return out

    return linear
