from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.library import autocast
from speedtrap.library.gradients import Gradient
from speedtrap.library.operator import Operator, shaped, watched
from speedtrap.ops.arguments import check_alike, check_out
from speedtrap.ops.linear.launch import as_rows
from speedtrap.ops.matmul.launch import result_shape


def matmul(a: Tensor, b: Tensor, *, out: Tensor | None = None, kernel: str | None = None) -> Tensor:
    """`a @ b` for matrices or batches of them, with any strides, on the current stream.

    `kernel` is a name from `speedtrap list matmul`; without it the best one here is chosen.
    As in PyTorch, a call with `out` is neither differentiated nor autocast.
    """
    result: Tensor = _OP.call(kernel, (a, b)) if out is None else _into(out, a, b, kernel)
    return result


def _into(out: Tensor, a: Tensor, b: Tensor, kernel: str | None) -> Tensor:
    shape = result_shape(a, b)
    if not watched((a, b, out)):
        check_out(out, shape, a=a, b=b)
        _OP.run(kernel, (a, b), out=out)
        torch.autograd.graph.increment_version(out)
        return out
    check_alike(a=a, out=out)
    if out.shape != shape:
        raise UsageError(f"out has shape {[*out.shape]}, but the result has {[*shape]}")
    if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad or out.requires_grad):
        raise UsageError("a call with out has no gradient, but an argument requires one")
    with torch.autocast("cuda" if a.is_cuda else "cpu", enabled=False):
        return out.copy_(_OP.dispatch(kernel, (a, b)))


def _gradients(wanted: Sequence[bool], grad: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    of_a = matmul(grad, b.mT).sum_to_size(a.shape) if wanted[0] else None
    if not wanted[1]:
        return [of_a]
    if b.dim() == 2:  # One long product, not a sum of rounded ones.
        return [of_a, matmul(as_rows(a).mT, as_rows(grad))]
    return [of_a, matmul(a.mT, grad).sum_to_size(b.shape)]


_OP = Operator(
    "matmul(Tensor a, Tensor b, str? kernel=None) -> Tensor",
    shaped(result_shape),
    Gradient(_gradients),
    autocast.narrow,
)
