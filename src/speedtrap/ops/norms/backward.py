"""The backward pass of a norm, with or without a residual."""

from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library.arguments import as_rows
from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.steps import Steps
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import read_struct

INPUTS = "grad[..., n], x[..., n], weight[n], grad_sum[..., n]"
"""Of the shape rule. `eps` and `offset` follow them."""

_CPU_GROUPS = 64
"""Not the number of threads, on which the bits of the result would then depend."""
_COLUMNS_PER_SM = 8192
"""What the 512 threads that fit on an SM hold of a 16-bit tensor."""


def _groups(device: torch.device, rows: int, cols: int) -> int:
    if device.type == "cpu":
        return min(rows, _CPU_GROUPS)
    per_sm = min(max(_COLUMNS_PER_SM // cols, 1), 128)
    return min(rows, per_sm * torch.cuda.get_device_properties(device).multi_processor_count)


def _add_up(out: Tensor, shares: Tensor) -> None:
    out.copy_(shares.sum(0))


class NormBackward(BackwardStep[tuple[Tensor, ...]]):
    """Gives the gradients of x and the weight, and if `centred` that of the bias. args.h describes
    the inputs; as there, a missing weight counts as zeros."""

    centred: ClassVar[bool]

    def eager(self, *inputs: Any) -> tuple[Tensor, ...]:
        grad, x, weight, grad_sum, eps, offset = inputs
        dtype, grad, x = x.dtype, grad.float(), x.float()
        x = x - x.mean(-1, keepdim=True) if self.centred else x
        scale = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        normal = x * scale
        of_normal = grad * (offset if weight is None else weight.float() + offset)
        of_x = of_normal - normal * (of_normal * normal).mean(-1, keepdim=True)
        of_x = (of_x - of_normal.mean(-1, keepdim=True) if self.centred else of_x) * scale
        sums = [as_rows(it).sum(0) for it in (grad * normal, grad)[: 1 + self.centred]]
        return tuple(it.to(dtype) for it in (of_x if grad_sum is None else of_x + grad_sum, *sums))

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        grad, x, weight, grad_sum, eps, offset, grad_x, *totals = operands
        if not x.numel():
            for it in totals:
                steps.zero(it)
            return
        cols = x.shape[-1]
        groups = _groups(steps.device, x.numel() // cols, cols)
        shares = [steps.empty((groups, cols), torch.float32) for _ in totals]
        tensors = {"grad": grad, "x": x, "weight": weight, "grad_sum": grad_sum, "grad_x": grad_x}
        steps.run(
            binary,
            read_struct(Path(__file__).with_name("args.h"), "NormBackwardArgs"),
            **row_fields(steps, tensors, groups),
            **dict(zip(("weight_sums", "bias_sums"), shares, strict=False)),
            eps=eps,
            offset=offset,
        )
        for total, its_shares in zip(totals, shares, strict=True):
            steps.call(_add_up, total, its_shares)

    def own_kernels(self) -> list[Kernel]:
        description = "Reads each row once, and sums the weight's gradient in registers"
        return row_group_kernels(self, self.source.with_name("backward.cpp"), description)
