"""Which kernel a call runs. One that is asked for by name runs or raises; else the best does."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch

from speedtrap.core.dtypes import FULL_PRECISION, dtype_name
from speedtrap.core.errors import Unavailable, Unsupported, UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.ops.baselines import EAGER
from speedtrap.ops.registry import get_kernel, kernels_of, obstacle
from speedtrap.toolchains.native import PACKAGE

Function = Callable[..., Any]


def choices(op: str, device: torch.device, dtype: str) -> Iterator[tuple[Kernel, list[str]]]:
    """The kernels that can run, best first and PyTorch last, each with why the better ones
    since the previous cannot."""
    eligible = [
        kernel
        for kernel in kernels_of(op).values()
        if kernel.rank and not kernel.baseline and kernel.precision == FULL_PRECISION
        if device.type in kernel.devices and dtype in kernel.dtypes
    ]
    passed_over = [] if eligible else [f"no kernel of ours takes {dtype} on {device}"]
    for kernel in sorted(eligible, key=lambda kernel: -kernel.rank):
        if (reason := obstacle(kernel, device)) is None:
            yield kernel, passed_over
            passed_over = []
        else:
            passed_over.append(f"{kernel.name}: {reason}")
    yield get_kernel(op, EAGER), passed_over


def choose(op: str, device: torch.device, dtype: str) -> tuple[Kernel, list[str]]:
    """The automatic choice, and why each kernel that would have been better cannot run."""
    return next(choices(op, device, dtype))


def named(op: str, name: str, device: torch.device, dtype: str) -> Kernel:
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


def _load(kernel: Kernel, validate: Function) -> Function:
    """Our kernels check their own arguments and return contiguous tensors. Others get help."""
    function = kernel.program.load()
    if not kernel.baseline and all(PACKAGE in it.parents for it in kernel.program.sources()):
        return function

    def checked(*inputs: Any, out: torch.Tensor | None = None) -> Any:
        validate(*inputs)
        result = function(*inputs)
        if isinstance(result, tuple | list):
            return tuple(x.contiguous() for x in result)
        return result.contiguous() if out is None else out.copy_(result)

    return checked


def _announce(kernel: Kernel, reasons: list[str]) -> None:
    text = f"speedtrap.{kernel.op} falls back to {kernel.name} ({'; '.join(reasons)})"
    warnings.warn(text, stacklevel=2)


@cache
def function_for(
    op: str, name: str | None, device: torch.device, dtype: torch.dtype, validate: Function
) -> Function:
    """The loaded kernel. Being cached, it warns of a fallback only once."""
    if name is not None:
        return _load(named(op, name, device, dtype_name(dtype)), validate)
    kernel, passed_over = choose(op, device, dtype_name(dtype))
    if passed_over:
        _announce(kernel, passed_over)
    return _load(kernel, validate)


def run_next_best(
    op: str, lead: torch.Tensor, validate: Function, refusal: Unsupported, *inputs: Any, **out: Any
) -> Any:
    """For inputs that the automatic choice has declined."""
    validate(*inputs)
    (declined, _), *rest = choices(op, lead.device, dtype_name(lead.dtype))
    for kernel, _ in rest:
        function = function_for(op, kernel.name, lead.device, lead.dtype, validate)
        try:
            result = function(*inputs, **out)
        except Unsupported:
            continue
        _announce(kernel, [f"{declined.name}: {refusal}"])
        return result
    raise refusal
