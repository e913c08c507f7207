"""Finds an op's kernels, and says whether one can run here."""

from __future__ import annotations

import warnings
from functools import cache
from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

import torch

from speedtrap.core.kernel import Kernel
from speedtrap.library.baselines import baselines_of

if TYPE_CHECKING:
    from speedtrap.library.op import LibraryOp


@cache
def _from_other_packages() -> list[Kernel]:
    kernels: list[Kernel] = []
    for entry in metadata.entry_points(group="speedtrap.kernels"):
        try:
            kernels += entry.load()
        except Exception as error:
            warnings.warn(f"the kernels of {entry.value} do not load: {error}", stacklevel=2)
    return kernels


def find_kernels(op: LibraryOp[Any]) -> dict[str, Kernel]:
    """By name: the baselines, those that the op declares itself, the `KERNELS` of each kernels.py
    in or below its folder, and those of other packages' `speedtrap.kernels` entry points."""
    found = baselines_of(op) + op.own_kernels()
    folder, package = op.source.parent, type(op).__module__.rpartition(".")[0]
    for file in sorted(folder.rglob("kernels.py")):
        module = ".".join(file.relative_to(folder).with_suffix("").parts)
        found += import_module(f"{package}.{module}").KERNELS
    kernels: dict[str, Kernel] = {}
    for kernel in found + [it for it in _from_other_packages() if it.op == op.name]:
        if kernels.setdefault(kernel.name, kernel) is not kernel:
            warnings.warn(f"a second {op.name} kernel named {kernel.name} is ignored", stacklevel=2)
    return kernels


def obstacle(kernel: Kernel, device: str | torch.device) -> str | None:
    """Why the kernel cannot run on that device of this machine, if it cannot."""
    device = torch.device(device)
    if device.type not in kernel.devices:
        return f"runs on {' or '.join(kernel.devices)}, not on {device.type}"
    if device.type == "cuda":
        if not torch.cuda.is_available():
            return "needs an NVIDIA GPU, and PyTorch sees none"
        major, minor = torch.cuda.get_device_capability(device)
        low, high = kernel.capability
        if not low <= 10 * major + minor <= high:
            wanted = f"{low / 10}" + (
                "" if low == high else f" to {high / 10}" if high < 999 else " or later"
            )
            return f"needs compute capability {wanted}, and this GPU has {major}.{minor}"
    return kernel.program.missing()
