"""`list` and `doctor`: what there is, and what can run here."""

from typing import Any

import torch

from speedtrap.core.kernel import Kernel
from speedtrap.core.toolchain import Toolchain
from speedtrap.library.kernels import obstacle
from speedtrap.ops.registry import all_kernels
from speedtrap.toolchains import cache
from speedtrap.toolchains.catalog import all_toolchains
from speedtrap.workflows.machine import describe


def _kernel_row(kernel: Kernel) -> dict[str, Any]:
    reasons = [obstacle(kernel, device) for device in kernel.devices]
    return {
        "op": kernel.op,
        "kernel": kernel.name,
        "language": kernel.language,
        "available": None in reasons,
        "reason": None if None in reasons else reasons[0],
        "baseline": kernel.baseline,
        "devices": kernel.devices,
        "dtypes": kernel.dtypes,
        "precision": kernel.precision,
        "parent": kernel.parent,
        "description": kernel.description,
    }


def kernel_rows(op: str | None) -> list[dict[str, Any]]:
    return [_kernel_row(kernel) for kernel in all_kernels(op)]


def _toolchain_part(toolchain: Toolchain) -> tuple[str, str | None, str]:
    fault = toolchain.fault()
    return toolchain.language, None if fault else toolchain.version(), fault or toolchain.remedy


def machine_rows() -> list[dict[str, Any]]:
    """Each part with what was `found`, or else None and a `remedy`."""
    gpu = None
    if torch.cuda.is_available():
        card = describe("cuda")
        gpu = f"{card['card']}, compute capability {card['capability']}, driver {card['driver']}"
    no_gpu = (
        "PyTorch sees no NVIDIA GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        if torch.version.cuda
        else "this PyTorch is a CPU build; on a machine with an NVIDIA GPU, install a CUDA build"
    )
    cpu = describe("cpu")
    vectors = torch.backends.cpu.get_cpu_capability()
    parts = [
        ("gpu", gpu, no_gpu),
        ("cpu", f"{cpu['card']}, {cpu['threads']} threads, {vectors}", ""),
        ("torch", str(torch.__version__), ""),
        *map(_toolchain_part, all_toolchains()),
        ("cache", str(cache.root()) + " (SPEEDTRAP_NO_JIT is set)" * cache.jit_forbidden(), ""),
    ]
    return [
        {"part": part, "found": found, "remedy": None if found else remedy}
        for part, found, remedy in parts
    ]
