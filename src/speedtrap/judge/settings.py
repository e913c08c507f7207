"""The PyTorch settings under which references are made and kernels run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_SHORTCUTS: tuple[tuple[object, str], ...] = (
    (torch.backends.cuda.matmul, "allow_tf32"),
    (torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    (torch.backends.cuda.matmul, "allow_fp16_accumulation"),
    (torch.backends.cudnn, "allow_tf32"),
)


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, no partial sums in 16 bits, no autocast and no autograd."""
    before = [getattr(owner, name) for owner, name in _SHORTCUTS]
    for owner, name in _SHORTCUTS:
        setattr(owner, name, False)
    try:
        with torch.no_grad(), torch._C._DisableAutocast():
            yield
    finally:
        for (owner, name), value in zip(_SHORTCUTS, before, strict=True):
            setattr(owner, name, value)
