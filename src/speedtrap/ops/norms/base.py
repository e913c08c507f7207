"""A norm as an op: x is rows x cols, and the weight and any bias have cols elements.

A case has a weight and a bias, and the op's default eps, unless its options `weight` and `eps` say
otherwise.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from torch import SymFloat, Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.operator import Operator, Result
from speedtrap.library.steps import Steps
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.norms.backward import NormBackward
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.ops.rowwise.rows import RowOp, row_reference, some_rows
from speedtrap.toolchains.native import Binary


class NormInputs(NamedTuple):
    """Those of any norm. Tensors may be their `TensorSpec`."""

    x: Any
    eps: Any
    weight: Any = None
    bias: Any = None
    residual: Any = None


def _parsed(option: str, value: Any) -> bool | float:
    """From a Python value, or from the text of a shape file."""
    if option == "weight":
        if str(value).lower() not in ("true", "false"):
            raise UsageError(f"weight must be true or false, not {value!r}")
        return str(value).lower() == "true"
    try:
        if 0 <= float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"eps must be a finite number, zero or more, not {value!r}")


class Norm(RowOp[Result]):
    """Its public function has x, weight and eps, and may have a bias and a residual."""

    backward: ClassVar[NormBackward]
    offset: ClassVar[float] = 0.0
    """What is added to the weight."""

    options = ("weight", "eps")
    distributions: tuple[str, ...] = (*RowOp.distributions, "small", "shifted")

    def named(self, inputs: Sequence[Any]) -> NormInputs:
        return NormInputs(**dict(zip(self.input_names, inputs, strict=True)))

    def _offset_for(self, weight: object) -> float:
        """Kernels take a missing weight as zeros."""
        return 1.0 if weight is None else self.offset

    def check_more(self, *inputs: Any) -> None:
        if not isinstance(eps := self.named(inputs).eps, float | int | SymFloat):
            raise UsageError(f"eps must be a number, not {type(eps).__name__}")

    def saved(self, output: Any, *inputs: Any) -> Sequence[Any]:
        given = self.named(inputs)
        return given.x if given.residual is None else output[1], given.weight, given.eps

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, *of_sum, x, weight, eps = values
        grad_sum, offset = of_sum[0] if of_sum else None, self._offset_for(weight)
        of_x, *others = self.backward.run(grad, x, weight, grad_sum, eps, offset)
        found = dict(zip(("x", "residual", "weight", "bias"), (of_x, of_x, *others), strict=False))
        return [found.get(name) for name in self.input_names]

    def own_steps(self) -> list[Operator[Any]]:
        return [self.backward]

    def own_kernels(self) -> list[Kernel]:
        description = "Reads each row once, and keeps it in registers or in the cache"
        return row_group_kernels(self, Path(__file__).with_name("forward.cpp"), description)

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        count = len(self.input_names)
        tensors = self.named(operands[:count])._asdict()
        tensors |= zip(("out", "sum"), operands[count:], strict=False)
        eps, offset = tensors.pop("eps"), self._offset_for(tensors["weight"])
        fields = row_fields(steps, tensors)
        steps.run(
            binary, self.args, **fields, eps=eps, offset=offset, centred=self.backward.centred
        )

    def eager(self, *inputs: Any) -> Any:
        x, eps, weight, bias, residual = self.named(inputs)
        x = x if residual is None else x + residual
        if self.backward.centred:
            out = functional.layer_norm(x, x.shape[-1:], weight, bias, eps)
        elif self.offset and weight is not None:  # The sum is not rounded to a 16-bit type.
            wide = [it.float() if it.itemsize < 4 else it for it in (x, weight)]
            out = functional.rms_norm(wide[0], x.shape[-1:], wide[1] + self.offset, eps).to(x.dtype)
        else:
            out = functional.rms_norm(x, x.shape[-1:], weight, eps)
        return out if residual is None else (out, x)

    def peer(self, inputs: Inputs, precision: str) -> Any:
        """Rounds before the weight too, as Llama's norm does, so that both usual forms pass."""
        given = self.named(inputs)
        if self.backward.centred or self.offset or given.weight is None:
            return self.eager(*inputs)
        bare = self.eager(*(None if it is given.weight else it for it in inputs))
        return bare * given.weight if given.residual is None else (bare[0] * given.weight, bare[1])

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        x, eps, weight, bias, residual = self.named(inputs)
        sample = some_rows(case, x.device)
        total = sum(
            (sample(it) if sample else it).double() for it in (x, residual) if it is not None
        )
        assert isinstance(total, Tensor)
        centred = total - total.mean(-1, keepdim=True) if self.backward.centred else total
        value = centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        value = value if weight is None else value * (weight.double() + self.offset)
        normed = row_reference(value if bias is None else value + bias.double(), sample)
        exact_sum = replace(row_reference(total, sample), ulps=0)
        return [normed] if residual is None else [normed, exact_sum]

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        options = {key: _parsed(key, it) for key, it in fields.pop("options", {}).items()}
        return super().case(sizes, dtype, options=options, **fields)

    def values(self, case: Case, draw: Draw) -> Tensor:
        x = super().values(case, draw)
        if case.distribution == "shifted":  # Shows a variance taken as mean(x²) - mean(x)².
            return x + (1000 if case.dtype == "fp32" else 16)
        return x * 2**-10 if case.distribution == "small" else x  # Then eps weighs as much as x.

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw = Draw(seed, device, case.dtype)

        def make(name: str, default: Any) -> Any:
            if name in ("x", "residual"):
                return self.make_rows(case, draw)
            if name == "eps":
                return case.options.get("eps", default)
            vector = draw.normal([case.shape["cols"]])
            vector = (
                arrange(vector, case.layout) if case.layout in ("offset", "stepped") else vector
            )
            return vector if case.options.get("weight", True) else None

        return tuple(map(make, self.input_names, self.defaults))

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        options = [{"weight": False}, {"eps": 0.5}, {"eps": 0.0}]
        extra = [self.case((9, cols), dtype, options=it) for it in options for cols in (77, 2048)]
        return [*super().check_cases(dtype, device), *extra]

    def bytes(self, case: Case) -> int:
        vectors = len({"weight", "bias"} & {*self.input_names}) * case.options.get("weight", True)
        passes = len(self.shapes.outputs)
        return (
            passes * super().bytes(case) + int(vectors) * case.shape["cols"] * ITEM_SIZE[case.dtype]
        )
