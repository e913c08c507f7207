"""Checks on tensor arguments that need no shape rule. Each error names the argument at fault."""

from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.core.errors import Unsupported, UsageError
from speedtrap.torch_internals import current_cuda_stream

FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def check_tensor(name: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise UsageError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
    if x.layout != torch.strided or x.is_nested:
        raise Unsupported(f"{name} must be a dense tensor, not a sparse or nested one")


def needs_grad(*arguments: object) -> bool:
    """Whether autograd would record an op on these."""
    tensors = (x for x in arguments if isinstance(x, Tensor))
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def span(x: Tensor) -> int:
    """How many elements of storage lie between the first of x and its last, both included."""
    steps = zip(x.shape, x.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if x.numel() else 0


def is_freed(x: Tensor) -> bool:
    """Whether its storage has been shrunk from under it, as FSDP does between uses of a weight."""
    needed = (x.storage_offset() + span(x)) * x.element_size()
    return x.numel() > 0 and x.untyped_storage().nbytes() < needed


def check_apart(names: Sequence[str], out: Tensor, *inputs: Tensor) -> None:
    """The address range of `out` must meet that of no input."""
    (start, end), *ranges = (
        (x.data_ptr(), x.data_ptr() + span(x) * x.element_size()) for x in (out, *inputs)
    )
    for name, (first, last) in zip(names, ranges, strict=True):
        if max(start, first) < min(end, last):
            raise UsageError(f"out shares memory with {name}")


def stream_of(x: Tensor) -> int:
    """PyTorch's current stream on the device of x; 0 on the CPU."""
    return current_cuda_stream(x.get_device()) if x.is_cuda else 0


def as_rows(x: Tensor) -> Tensor:
    """x as a matrix with the same last dimension; a view where the strides allow."""
    return x if x.dim() == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
