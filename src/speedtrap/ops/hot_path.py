"""Two of torch.compile's own shortcuts, for ops so small that the host is all they cost. PyTorch
does not promise to keep them, so each has a plain form to fall back on."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_guards: Any = getattr(getattr(torch._C, "_dynamo", None), "guards", None)


def _plain_empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cuda")


empty_on_gpu: Callable[[Sequence[int], Sequence[int], torch.dtype], Tensor] = getattr(
    _guards, "_empty_strided_cuda", _plain_empty
)
"""`torch.empty_strided` on the current GPU, without the dispatcher. It takes plain tuples only."""


def never(*_: object) -> bool:
    return False


def form_test(tensors: Sequence[Tensor | None]) -> Callable[..., bool]:
    """A quick test of as many arguments. It is true only if they have the types, dtypes, devices,
    shapes and strides of these; it may be false even then."""
    try:
        guard = _guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
    except (AttributeError, TypeError):
        return never
    test: Callable[..., bool] = guard.check
    return test
