"""Finds ops and kernels.

An op is a folder here whose `op.py` defines `OP`. Its kernels are the `KERNELS` of every
`kernels.py` below that folder, and of every `speedtrap.kernels` entry point of other packages.
"""

import warnings
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

import torch

from speedtrap.core.errors import unknown
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.ops.baselines import baselines_of

_HERE = Path(__file__).parent


def op_names() -> list[str]:
    return sorted(file.parent.name for file in _HERE.glob("*/op.py"))


@cache
def get_op(name: str) -> Op:
    if name not in op_names():
        raise unknown("op", name, op_names())
    op: Op = import_module(f"{__package__}.{name}.op").OP
    return op


@cache
def _from_other_packages() -> list[Kernel]:
    kernels: list[Kernel] = []
    for entry in metadata.entry_points(group="speedtrap.kernels"):
        try:
            kernels += entry.load()
        except Exception as error:
            warnings.warn(f"the kernels of {entry.value} do not load: {error}", stacklevel=2)
    return kernels


@cache
def kernels_of(op: str) -> dict[str, Kernel]:
    """By name, baselines first."""
    found = baselines_of(get_op(op))
    for file in sorted((_HERE / op).rglob("kernels.py")):
        module = ".".join(file.relative_to(_HERE).with_suffix("").parts)
        found += import_module(f"{__package__}.{module}").KERNELS
    kernels: dict[str, Kernel] = {}
    for kernel in found + [it for it in _from_other_packages() if it.op == op]:
        if kernels.setdefault(kernel.name, kernel) is not kernel:
            warnings.warn(f"a second {op} kernel named {kernel.name} is ignored", stacklevel=2)
    return kernels


def all_kernels(op: str | None = None) -> list[Kernel]:
    return [kernel for name in ([op] if op else op_names()) for kernel in kernels_of(name).values()]


def get_kernel(op: str, name: str) -> Kernel:
    if name not in kernels_of(op):
        raise unknown(f"{op} kernel", name, kernels_of(op))
    return kernels_of(op)[name]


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
