"""rms_norm(x, weight, eps): x is rows x cols, and weight has cols elements.

A case has a weight and an eps of 1e-6 unless its options `weight` and `eps` say otherwise.
"""

import math
from collections.abc import Sequence
from typing import Any

from torch import SymFloat, Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Inputs
from speedtrap.library import autocast
from speedtrap.library.arguments import as_rows
from speedtrap.library.steps import Steps
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.rowwise.launch import rows_of
from speedtrap.ops.rowwise.rows import RowOp
from speedtrap.toolchains.native import Binary

EPS = 1e-6


def rms_norm(
    x: Tensor, weight: Tensor | None = None, eps: float = EPS, *, kernel: str | None = None
) -> Tensor:
    """`x / sqrt(mean(x²) + eps) * weight` along the last dimension, computed in fp32."""
    return OP.call(kernel, x, weight, eps)


def _settings(weight: object = True, eps: Any = EPS) -> tuple[bool, float]:
    """From Python values, or from the text of a shape file."""
    if str(weight).lower() not in ("true", "false"):
        raise UsageError(f"weight must be true or false, not {weight!r}")
    try:
        if 0 <= float(eps) < math.inf:
            return str(weight).lower() == "true", float(eps)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"eps must be a finite number, zero or more, not {eps!r}")


class RmsNorm(RowOp):
    autocast = autocast.fp32_like("rms_norm")
    options = ("weight", "eps")
    distributions = (*RowOp.distributions, "small")

    def check_more(self, *inputs: Any) -> None:
        if not isinstance(eps := inputs[2], float | int | SymFloat):
            raise UsageError(f"eps must be a number, not {type(eps).__name__}")

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, x, weight, eps = values
        wide, grad = x.float(), grad.float()
        inverse = (wide.square().mean(-1, keepdim=True) + eps).rsqrt()
        normed = wide * inverse
        of_x = None
        if wanted[0]:
            of_normed = grad if weight is None else grad * weight
            along = (of_normed * normed).mean(-1, keepdim=True)
            of_x = ((of_normed - normed * along) * inverse).to(x.dtype)
        return [of_x, as_rows(grad * normed).sum(0).to(x.dtype) if wanted[1] else None]

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        x, weight, eps, out = operands
        rows = {**rows_of(steps, x, out)._asdict(), "dtype": x.dtype}
        steps.run(binary, self.args, rows=rows, weight=weight and steps.contiguous(weight), eps=eps)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        given = fields.pop("options", {})
        parsed = dict(zip(self.options, _settings(**given), strict=True))
        return super().case(sizes, dtype, options={key: parsed[key] for key in given}, **fields)

    def values(self, case: Case, draw: Draw) -> Tensor:
        x = super().values(case, draw)
        return x * 2**-10 if case.distribution == "small" else x  # Then eps weighs as much as x.

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw, (weighted, eps) = Draw(seed, device, case.dtype), _settings(**case.options)
        x, weight = self.make_rows(case, draw), draw.normal([case.shape["cols"]])
        if case.layout in ("offset", "stepped"):
            weight = arrange(weight, case.layout)
        return x, weight if weighted else None, eps

    def eager(self, *inputs: Any) -> Tensor:
        x, weight, eps = inputs
        return functional.rms_norm(x, x.shape[-1:], weight, eps)

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        """Rounds before the weight too, as Llama's norm does, so that both usual forms pass."""
        x, weight, eps = inputs
        normal = self.eager(x, None, eps)
        return normal if weight is None else normal * weight

    def exact(self, x: Tensor, *extras: Any) -> Tensor:
        weight, eps = extras
        normal: Tensor = x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        return normal if weight is None else normal * weight.double()

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        options = [{"weight": False}, {"eps": 0.5}, {"eps": 0.0}]
        extra = [self.case((9, cols), dtype, options=it) for it in options for cols in (77, 2048)]
        return [*super().check_cases(dtype, device), *extra]

    def bytes(self, case: Case) -> int:
        weighted, _ = _settings(**case.options)
        return super().bytes(case) + weighted * case.shape["cols"] * ITEM_SIZE[case.dtype]


OP = RmsNorm(rms_norm)
