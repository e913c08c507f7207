"""The PyTorch settings under which references are made and the kernels of our ops run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from speedtrap.formats.switches import NO_SHORTCUTS
from speedtrap.torch_internals import disable_autocast


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, no partial sums in 16 bits, no autocast and no autograd."""
    with NO_SHORTCUTS.applied(), torch.no_grad(), disable_autocast():
        yield
