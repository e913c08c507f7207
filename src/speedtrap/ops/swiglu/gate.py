"""A gated MLP's gate as a pass of its own, for products whose epilogue cannot do it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import unknown
from speedtrap.core.kernel import Kernel
from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import ShapeRule
from speedtrap.library.steps import Steps
from speedtrap.ops.linear.activations import ACTIVATIONS, through_activation
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import read_struct

GATES = ("silu", "gelu_tanh")


def swiglu_gate(both: Tensor, activation: str, *, kernel: str | None = None) -> Tensor:
    """`activation(gate) * up`, where each row of `both` is the gate and then up."""
    return GATE.call(kernel, both, activation)


def swiglu_gate_backward(
    grad: Tensor, both: Tensor, activation: str, *, kernel: str | None = None
) -> Tensor:
    return BACKWARD.call(kernel, grad, both, activation)


class _OnGateKernel(Operator[Tensor]):
    def check_more(self, *inputs: Any) -> None:
        if inputs[-1] not in GATES:
            raise unknown("activation", str(inputs[-1]), GATES)

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        *grad, both, activation, result = operands
        narrow_first = {"grad": grad[0], "result": result} if grad else {"result": result}
        fields = row_fields(steps, narrow_first | {"both": both})
        struct = read_struct(self.source.with_name("gate_args.h"), "GateArgs")
        steps.run(binary, struct, **fields, is_gelu=activation != "silu")

    def own_kernels(self) -> list[Kernel]:
        return row_group_kernels(self, self.source.with_name("gate.cpp"), "One pass over memory")


class Gate(_OnGateKernel):
    announces_fallback = False

    def eager(self, *inputs: Any) -> Tensor:
        both, activation = inputs
        gate, up = both.tensor_split(2, -1)
        gated: Tensor = ACTIVATIONS[activation](gate) * up
        return gated

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor]:
        return [BACKWARD.run(*values)]


class GateBackward(_OnGateKernel, BackwardStep[Tensor]):
    def eager(self, *inputs: Any) -> Tensor:
        grad, both, activation = inputs
        gate, up = both.tensor_split(2, -1)
        of_gate = through_activation(grad * up, gate, activation)
        return torch.cat([of_gate, grad * ACTIVATIONS[activation](gate)], -1)


GATE = Gate(swiglu_gate, ShapeRule("both[..., 2n] -> out[..., n]"))
BACKWARD = GateBackward(
    swiglu_gate_backward, ShapeRule("both[..., 2n], grad[..., n] -> grad_both[..., 2n]")
)
