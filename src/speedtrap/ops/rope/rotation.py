"""What rope's forward and backward passes share: one kernel, and the same in PyTorch."""

from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from speedtrap.core.kernel import Kernel
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_grid, with_adjacent_columns
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import read_struct

HEADER = Path(__file__).with_name("args.h")


def rotate_half(x: Tensor) -> Tensor:
    """(-b, a) from the halves (a, b) of each row."""
    half = x.shape[-1] // 2
    return torch.cat((-x[..., half:], x[..., :half]), dim=-1)


def _strides(x: TensorSpec) -> dict[str, Any]:
    """x is (batch, heads, length, size), or a table with neither heads nor perhaps a batch."""
    batch = x.strides[0] if x.dim() > 2 and x.shape[0] > 1 else 0
    head = x.strides[1] if x.dim() == 4 else 0
    return {"data": x, "batch_stride": batch, "head_stride": head, "position_stride": x.strides[-2]}


class Rotation(Operator[tuple[Tensor, Tensor]]):
    """Its inputs are q, k, cos and sin."""

    laid_out_like = {"q_out": "q", "k_out": "k"}  # noqa: RUF012
    transposed: ClassVar[bool] = False

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        q, k, cos, sin = inputs
        cos, sin = cos.unsqueeze(-3), sin.unsqueeze(-3)
        if self.transposed:
            return q * cos - rotate_half(q * sin), k * cos - rotate_half(k * sin)
        return q * cos + rotate_half(q) * sin, k * cos + rotate_half(k) * sin

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        tensors = [with_adjacent_columns(steps, x) for x in operands]
        (batch, heads, length, size), key_heads = tensors[0].shape, tensors[1].shape[1]
        names = ("q", "k", "cos", "sin", "q_out", "k_out")
        steps.run(
            binary,
            read_struct(HEADER, "RopeArgs"),
            grid=row_grid(batch * length * (heads + key_heads), size // 2, *tensors),
            **dict(zip(names, map(_strides, tensors), strict=True)),
            heads=heads,
            key_heads=key_heads,
            length=length,
            transposed=self.transposed,
        )

    def own_kernels(self) -> list[Kernel]:
        description = "Rotates q and k in one launch, and one pass over memory"
        return row_group_kernels(self, HEADER.with_name("rotate.cpp"), description)
