"""The steps of a linear layer whose epilogue reads or writes an auxiliary matrix."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.shapes import ShapeRule
from speedtrap.ops.linear.activations import through_activation
from speedtrap.ops.linear.fused_step import FusedStep, plain_linear, through_layer


def linear_residual(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor, *, kernel: str | None = None
) -> Tensor:
    """`linear(x, weight, bias) + residual`."""
    return RESIDUAL.call(kernel, x, weight, bias, residual)


def linear_keeping(
    x: Tensor, weight: Tensor, bias: Tensor | None, activation: str, *, kernel: str | None = None
) -> tuple[Tensor, Tensor]:
    """`linear` with an activation, and what that activation was applied to."""
    return KEEPING.call(kernel, x, weight, bias, activation)


def linear_backward(
    grad: Tensor, weight: Tensor, z: Tensor, activation: str, *, kernel: str | None = None
) -> Tensor:
    """The gradient of z, from that of `linear(activation(z), weight)`."""
    return BACKWARD.call(kernel, grad, weight, z, activation)


class Residual(FusedStep[Tensor]):
    def eager(self, *inputs: Any) -> Tensor:
        total: Tensor = plain_linear(*inputs[:3]) + inputs[3]
        return total

    def saved(self, output: Tensor, *inputs: Any) -> Sequence[Any]:
        return inputs[:2]

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        return [*through_layer(wanted, *values), values[0]]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return int(output.numel() * inputs[0].shape[-1])


class Keeping(FusedStep[tuple[Tensor, Tensor]]):
    """Both results have a gradient, so that a later layer may hand over that of the second."""

    takes_missing_gradients = True

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        return plain_linear(*inputs), plain_linear(*inputs[:3])

    def saved(self, output: tuple[Tensor, Tensor], *inputs: Any) -> Sequence[Any]:
        return *inputs[:2], output[1], inputs[-1]

    def through(self, grad: Tensor, z: Tensor, activation: str) -> Tensor:
        of_z: Tensor = through_activation(grad, z, activation)
        return of_z

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        of_out, of_z, x, weight, z, activation = values
        if of_out is not None:
            through = self.through(of_out, z, activation)
            of_z = through if of_z is None else of_z + through
        return [] if of_z is None else through_layer(wanted, of_z, x, weight)

    def multiply_adds(self, output: tuple[Tensor, Tensor], *inputs: Any) -> int:
        return int(output[1].numel() * inputs[0].shape[-1])


class Backward(FusedStep[Tensor], BackwardStep[Tensor]):
    def eager(self, *inputs: Any) -> Tensor:
        grad, weight, z, activation = inputs
        return KEEPING.through(plain_linear(grad, weight.mT), z, activation)

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return int(inputs[0].numel() * inputs[1].shape[1])


_LAYER = "x[..., k], weight[n, k], bias[n]"
RESIDUAL = Residual(linear_residual, ShapeRule(f"{_LAYER}, residual[..., n] -> out[..., n]"))
KEEPING = Keeping(linear_keeping, ShapeRule(f"{_LAYER} -> out[..., n], z[..., n]"))
BACKWARD = Backward(
    linear_backward, ShapeRule("grad[..., n], weight[n, k], z[..., k] -> grad_z[..., k]")
)
