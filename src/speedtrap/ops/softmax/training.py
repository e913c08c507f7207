"""The backward pass of softmax."""

from typing import Any

from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.shapes import ShapeRule
from speedtrap.library.steps import Steps
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import read_struct
from speedtrap.torch_internals import softmax_backward_data


def softmax_backward(grad: Tensor, output: Tensor, *, kernel: str | None = None) -> Tensor:
    return BACKWARD.call(kernel, grad, output)


class SoftmaxBackward(BackwardStep[Tensor]):
    def eager(self, *inputs: Any) -> Tensor:
        return softmax_backward_data(*inputs)

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        rows = (x if x.dim() else x.expand([1]) for x in operands)
        fields = row_fields(steps, dict(zip(("grad", "output", "grad_x"), rows, strict=True)))
        struct = read_struct(self.source.with_name("backward_args.h"), "SoftmaxBackwardArgs")
        steps.run(binary, struct, **fields)

    def own_kernels(self) -> list[Kernel]:
        description = "Reads both rows once, and keeps them in registers or in the cache"
        return row_group_kernels(self, self.source.with_name("backward.cpp"), description)


BACKWARD = SoftmaxBackward(softmax_backward, ShapeRule("grad[...], output[...] -> grad_x[...]"))
