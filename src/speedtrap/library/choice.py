"""Which kernel a call runs. One that is asked for by name runs or raises; else the best does."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from speedtrap.core.dtypes import FULL_PRECISION, dtype_name
from speedtrap.core.errors import Unavailable, Unsupported, UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.ops.baselines import EAGER
from speedtrap.ops.registry import get_kernel, kernels_of, obstacle


def choose(op: str, device: torch.device, dtype: str) -> tuple[Kernel, list[str]]:
    """The automatic choice, and why each kernel that would have been better cannot run."""
    eligible = [
        kernel
        for kernel in kernels_of(op).values()
        if kernel.rank and not kernel.baseline and kernel.precision == FULL_PRECISION
        if device.type in kernel.devices and dtype in kernel.dtypes
    ]
    passed_over: list[str] = []
    for kernel in sorted(eligible, key=lambda kernel: -kernel.rank):
        if (reason := obstacle(kernel, device)) is None:
            return kernel, passed_over
        passed_over.append(f"{kernel.name}: {reason}")
    return get_kernel(op, EAGER), passed_over or [f"no kernel of ours takes {dtype} on {device}"]


def _named(op: str, name: str, device: torch.device, dtype: str) -> Kernel:
    kernel = get_kernel(op, name)
    if device.type not in kernel.devices:
        wanted = " or ".join(kernel.devices)
        raise UsageError(f"kernel {name!r} runs on {wanted}, but the inputs are on {device}")
    if dtype not in kernel.dtypes:
        wanted = " or ".join(kernel.dtypes)
        raise Unsupported(f"kernel {name!r} takes dtype {wanted}, but the inputs are {dtype}")
    if reason := obstacle(kernel, device):
        raise Unavailable(f"kernel {name!r} cannot run here: {reason}")
    return kernel


@cache
def function_for(
    op: str, name: str | None, device: torch.device, dtype: torch.dtype
) -> Callable[..., Any]:
    """The loaded kernel. Being cached, it warns of a fallback only once."""
    if name is not None:
        return _named(op, name, device, dtype_name(dtype)).program.load()
    kernel, passed_over = choose(op, device, dtype_name(dtype))
    if passed_over:
        reasons = "; ".join(passed_over)
        warnings.warn(f"speedtrap.{op} falls back to {kernel.name} ({reasons})", stacklevel=3)
    return kernel.program.load()
