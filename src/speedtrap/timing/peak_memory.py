"""The most memory that one call holds beyond its inputs, as PyTorch's allocator counts it."""

from itertools import accumulate

import torch
from torch.autograd import profiler

from speedtrap.core.op import Function, Inputs
from speedtrap.timing.stopwatch import two_steps

_TIMED = "speedtrap: the timed step"


def peak_bytes(function: Function, inputs: Inputs, device: str) -> int:
    """For a backward pass, that includes what the forward pass has kept for it."""
    untimed, timed = two_steps(function)
    if device == "cuda":
        before, prepared = torch.cuda.memory_allocated(), untimed(*inputs)
        torch.cuda.reset_peak_memory_stats()
        timed(*prepared)
        return torch.cuda.max_memory_allocated() - before
    with profiler.profile(profile_memory=True, use_kineto=True) as session:
        prepared = untimed(*inputs)
        with profiler.record_function(_TIMED):
            timed(*prepared)
    events = sorted(session.kineto_results.events(), key=lambda it: it.start_ns())
    start = next(at for at, it in enumerate(events) if it.name() == _TIMED)
    held = [*accumulate(it.nbytes() if it.name() == "[memory]" else 0 for it in events)]
    return int(max(0, *held[start:]))
