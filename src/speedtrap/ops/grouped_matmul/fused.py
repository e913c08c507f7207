"""A grouped product that gathers its rows, or gates its result, or both, in one launch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from speedtrap.core.errors import Unsupported, UsageError, unknown
from speedtrap.core.kernel import Kernel
from speedtrap.library import autocast
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import Shape, ShapeRule
from speedtrap.ops.grouped_matmul.cuda.declare import fused_kernel
from speedtrap.ops.swiglu.gate import GATES, swiglu_gate


def grouped_matmul_fused(
    x: Tensor,
    weights: Tensor,
    ends: Tensor,
    rows: Tensor | None,
    gate: str | None,
    *,
    kernel: str | None = None,
) -> Tensor:
    return FUSED.call(kernel, x, weights, ends, rows, gate)


class Fused(Operator[Tensor]):
    announces_fallback = False
    autocast = autocast.narrow

    def check_more(self, *inputs: Any) -> None:
        columns, gate = inputs[1].shape[-1], inputs[4]
        if gate is not None and gate not in GATES:
            raise unknown("gate", str(gate), GATES)
        if gate and columns % 2:
            raise UsageError(f"weights must hold two equal halves, but has {columns} columns")

    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        ((m, n),), rows, gate = by_rule, *inputs[3:]
        return [(m if rows is None else rows.shape[0], n // 2 if gate else n)]

    def eager(self, *inputs: Any, kernel: str | None = None) -> Tensor:
        """In steps, each of which has a gradient."""
        from speedtrap.ops.grouped_matmul.op import OP  # Which imports this module.

        x, weights, ends, rows, gate = inputs
        product = OP.call(kernel, x if rows is None else x.index_select(0, rows), weights, ends)
        return product if gate is None else swiglu_gate(product, gate)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        raise Unsupported(f"speedtrap.{self.name} has no gradient: call grouped_matmul")

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return int(len(output) * inputs[1].shape[1:].numel())

    def own_kernels(self) -> list[Kernel]:
        return [fused_kernel(self)]


FUSED = Fused(
    grouped_matmul_fused,
    ShapeRule("x[m, k], weights[groups, k, n], int ends[groups], int rows[chosen] -> out[m, n]"),
)
