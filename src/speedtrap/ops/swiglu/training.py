"""Gated products that keep the gate's input, that end in its gradient, or that use GELU."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from speedtrap.library.shapes import ShapeRule
from speedtrap.ops.linear import training
from speedtrap.ops.linear.fused_step import FusedStep, plain_linear, through_layer
from speedtrap.ops.swiglu import gate


def swiglu_with_gelu(x: Tensor, weight: Tensor, *, kernel: str | None = None) -> Tensor:
    """`swiglu` with the tanh form of GELU in the place of SiLU."""
    return WITH_GELU.call(kernel, x, weight)


def swiglu_keeping(
    x: Tensor, weight: Tensor, activation: str, *, kernel: str | None = None
) -> tuple[Tensor, Tensor]:
    """The gated product, and `x @ weight.T`."""
    return KEEPING.call(kernel, x, weight, activation)


def swiglu_backward(
    grad: Tensor, weight: Tensor, both: Tensor, activation: str, *, kernel: str | None = None
) -> Tensor:
    """The gradient of `both`, from that of `linear(swiglu_gate(both, activation), weight)`."""
    return BACKWARD.call(kernel, grad, weight, both, activation)


def gated_product(x: Tensor, weight: Tensor, activation: str) -> Tensor:
    """It keeps nothing, and so a gradient computes the product again."""
    from speedtrap.ops.swiglu.op import OP  # Which imports this module.

    return OP.call(None, x, weight) if activation == "silu" else swiglu_with_gelu(x, weight)


class WithGelu(FusedStep[Tensor]):
    def eager(self, *inputs: Any) -> Tensor:
        return gate.swiglu_gate(plain_linear(*inputs), "gelu_tanh")

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, x, weight = values
        of_both = gate.BACKWARD.run(grad, plain_linear(x, weight), "gelu_tanh")
        return through_layer(wanted, of_both, x, weight)

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return int(2 * output.numel() * inputs[0].shape[-1])


class Keeping(training.Keeping):
    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        return gated_product(*inputs), plain_linear(*inputs[:2])

    def through(self, grad: Tensor, z: Tensor, activation: str) -> Tensor:
        return gate.BACKWARD.run(grad, z, activation)


class Backward(training.Backward):
    def eager(self, *inputs: Any) -> Tensor:
        grad, weight, both, activation = inputs
        return KEEPING.through(plain_linear(grad, weight.mT), both, activation)


WITH_GELU = WithGelu(swiglu_with_gelu, ShapeRule("x[..., k], weight[2n, k] -> out[..., n]"))
KEEPING = Keeping(
    swiglu_keeping, ShapeRule("x[..., k], weight[2n, k] -> out[..., n], both[..., 2n]")
)
BACKWARD = Backward(
    swiglu_backward, ShapeRule("grad[..., k], both[..., 2n], weight[k, n] -> grad_both[..., 2n]")
)
