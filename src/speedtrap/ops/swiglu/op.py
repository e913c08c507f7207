"""swiglu(x, weight) = silu(x @ gate.T) * (x @ up.T): x is m x k, and weight is 2n x k, the n rows
of gate and then the n rows of up."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.inputs import Draw
from speedtrap.ops.linear.fused_step import is_worth_keeping, through_layer
from speedtrap.ops.linear.layer import Layer, layer_operands
from speedtrap.ops.linear.op import linear
from speedtrap.ops.matmul.layouts import product_fields
from speedtrap.ops.matmul.reference import product_in, product_reference
from speedtrap.ops.swiglu import training
from speedtrap.ops.swiglu.gate import BACKWARD, GATE
from speedtrap.ops.swiglu.launch import prepare_swiglu
from speedtrap.toolchains.native import Binary


def swiglu(x: Tensor, weight: Tensor, *, kernel: str | None = None) -> Tensor:
    """`silu(x @ gate.T) * (x @ up.T)`, where `weight` is the rows of gate, then those of up."""
    if kernel is None and is_worth_keeping(x, weight):
        return training.swiglu_keeping(x, weight, "silu")[0]
    return OP.call(kernel, x, weight)


class Swiglu(Layer):
    products = 2
    suites = Path(__file__).with_name("suites.csv")

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, x, weight = values
        of_both = BACKWARD.run(grad, linear(x, weight), "silu")
        return through_layer(wanted, of_both, x, weight)

    def own_steps(self) -> list[Operator[Any]]:
        return [GATE, BACKWARD, training.WITH_GELU, training.KEEPING, training.BACKWARD]

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        def record(steps: Steps, x: TensorSpec, weight: TensorSpec, out: TensorSpec) -> None:
            steps.run(binary, self.args, **product_fields(x, weight.mT, out))

        prepare_swiglu(record, steps, *operands)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        return layer_operands(case, Draw(seed, device, case.dtype), 2 * case.shape["n"])

    def eager(self, *inputs: Any) -> Tensor:
        return GATE.eager(functional.linear(*inputs), "silu")

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        (x, weight), n = inputs, case.shape["n"]
        gate, up = (product_reference(x, half.mT) for half in (weight[:n], weight[n:]))
        assert gate.scale is not None and up.scale is not None
        opened = functional.silu(gate.value)
        # Each sum's error is multiplied by the other factor; silu's slope is at most 1.1.
        scale = gate.scale * up.value.abs() + up.scale * opened.abs()
        return [replace(gate, value=opened * up.value, scale=scale)]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        x, weight = inputs
        return GATE.eager(product_in(precision, x, weight.mT), "silu")

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        kinds = ("normal", "uniform", "integers", "zeros")
        cases = [self.case((64, 64, 64), dtype, distribution=kind) for kind in kinds]
        return cases + self.sweep(dtype, device)

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case((4096, 14336, 4096) if device == "cuda" else (256, 1536, 576), dtype)]


OP = Swiglu(swiglu)
