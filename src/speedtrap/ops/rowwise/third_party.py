"""What the calls of other projects' kernels over rows share."""

import math

from torch import Tensor

from speedtrap.core.errors import Unsupported
from speedtrap.library.arguments import as_rows


def as_matrix(x: Tensor, cols_by: int = 1, most_cols: float = math.inf) -> Tensor:
    """Declines what the kernel was not written for, so that it is never timed with a copy."""
    if not (x.numel() and x.is_contiguous() and x.data_ptr() % 16 == 0):
        raise Unsupported("it is raced on contiguous, aligned tensors")
    if x.shape[-1] % cols_by or x.shape[-1] > most_cols:
        raise Unsupported(f"it does not take rows of {x.shape[-1]}")
    return as_rows(x)
