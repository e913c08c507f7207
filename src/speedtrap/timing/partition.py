"""Green contexts, which confine a process's kernels to some of the GPU's SMs."""

from typing import Any

import torch

_entered: list[Any] = []
"""A green context is destroyed when the last reference to it goes."""


def green_multiprocessors() -> int | None:
    """The SMs that the current stream may use, if a green context makes them fewer than all."""
    from cuda.bindings import driver

    try:
        status, context = driver.cuStreamGetCtx(torch.cuda.current_stream().cuda_stream)
        if not status:
            kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
            status, resource = driver.cuCtxGetDevResource(context, kind)
    except RuntimeError:  # A driver from before green contexts lacks the function.
        return None
    if status:  # No context is current yet.
        return None
    device = torch.cuda.get_device_properties(torch.cuda.current_device())
    count = int(resource.sm.smCount)
    return count if count < device.multi_processor_count else None


def enter_green_context(multiprocessors: int) -> None:
    """For the rest of this process's life."""
    from torch.cuda.green_contexts import GreenContext

    device = torch.cuda.current_device()
    context: Any = GreenContext.create(num_sms=multiprocessors, device_id=device)
    context.set_context()
    _entered.append(context)
