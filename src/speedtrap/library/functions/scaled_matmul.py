from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.library.functions.matmul import matmul
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator
from speedtrap.ops.scaled_matmul.launch import result_shape


def scaled_matmul(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    *,
    out_dtype: torch.dtype = torch.bfloat16,
    kernel: str | None = None,
) -> Tensor:
    """`(a @ b) * scale_a * scale_b` for float8_e4m3fn matrices and float32 scales.

    `scale_a` holds one value or one for each row of a; `scale_b`, one or one for each column of b.
    """
    result: Tensor = _OP.call(kernel, (a, b, scale_a, scale_b, out_dtype))
    return result


def _outputs(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, dtype: torch.dtype) -> Tensor:
    shape = result_shape(a, b, scale_a, scale_b, dtype)
    return a.new_empty(shape, dtype=dtype)


def _gradients(wanted: Sequence[bool], grad: Tensor, *inputs: Tensor) -> list[Tensor | None]:
    a, b, scale_a, scale_b = inputs
    rows, cols, grad = scale_a.reshape(-1, 1), scale_b.reshape(1, -1), grad.float()
    found: list[Tensor | None] = [None] * 4
    if wanted[0] or wanted[1]:  # bf16 holds every fp8 value, and autograd rounds these to fp8.
        of_sums = (grad * rows * cols).bfloat16()
        found[0] = matmul(of_sums, b.bfloat16().mT).to(a.dtype) if wanted[0] else None
        found[1] = matmul(a.bfloat16().mT, of_sums).to(b.dtype) if wanted[1] else None
    if wanted[2] or wanted[3]:
        one = grad.new_ones(())
        weighted = grad * scaled_matmul(a, b, one, one, out_dtype=torch.float32)
        found[2] = (weighted * cols).sum_to_size(rows.shape).reshape(scale_a.shape)
        found[3] = (weighted * rows).sum_to_size(cols.shape).reshape(scale_b.shape)
    return found


_OP = Operator(
    "scaled_matmul(Tensor a, Tensor b, Tensor scale_a, Tensor scale_b,"
    " ScalarType out_dtype=bfloat16, str? kernel=None) -> Tensor",
    _outputs,
    Gradient(_gradients, keep=lambda output, *inputs: inputs[:4]),
    cast=None,
)
