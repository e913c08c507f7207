"""Casts a weight once in an autocast region, however many of our ops use it.

PyTorch has such a cache, but Python can neither read it nor hear when it is cleared. So we keep our
own, and put one empty tensor into PyTorch's: when the cast of that is freed, ours are dropped too.
"""

import threading
import weakref
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from speedtrap.torch_internals import disable_current_modes, dispatch_mode_count


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.casts: dict[tuple[int, torch.dtype, bool], tuple[Tensor, Tensor]] = {}
        """Each holds its weight too, so that the weight's id is not reused."""
        self.marker: Any = None


_thread = _ThisThread()


def _cast_by_autocast(device: torch.device) -> Tensor:
    """A tensor whose storage only PyTorch's cache holds, if that is in use."""
    weight = torch.empty(0, dtype=torch.float32, device=device, requires_grad=True)
    if weight.is_cuda:
        return torch.einsum("...", weight)
    # On the CPU, einsum is not autocast. A product is, and saves its operands.
    saved = [weight]
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
        torch.matmul(weight, weight)
    return saved[-1]


def _clear_with_pytorchs_cache(device: torch.device) -> bool:
    """Arranges that, or returns False if PyTorch is not caching either."""
    casts = _thread.casts
    with disable_current_modes() if dispatch_mode_count() else nullcontext():
        storage = _cast_by_autocast(device).untyped_storage()
    _thread.marker = weakref.ref(storage, lambda _: casts.clear())
    del storage
    return _thread.marker() is not None


def cast_weight(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Autocast must be on for the weight's device, with its cache enabled."""
    casts, key = _thread.casts, (id(weight), dtype, torch.is_grad_enabled())
    if known := casts.get(key):
        return known[1]
    cast = weight.to(dtype)
    if casts or _clear_with_pytorchs_cache(weight.device):
        casts[key] = weight, cast
    return cast
