"""What a run needs to know about this machine."""

import platform
import re
from pathlib import Path
from typing import Any

import torch

from speedtrap.core import VERSION
from speedtrap.core.errors import Unavailable, unknown
from speedtrap.runner.fork_server import host_memory
from speedtrap.timing.flush import l2_bytes
from speedtrap.timing.partition import green_multiprocessors
from speedtrap.timing.telemetry import describe_card
from speedtrap.toolchains.catalog import all_toolchains

DEVICES = ("cuda", "cpu")


def choose_device(wanted: str | None, possible: tuple[str, ...] = DEVICES) -> str:
    """The GPU where there is one and the kernels can use it, unless the user said otherwise."""
    if wanted is None:
        gpu = "cuda" in possible and (torch.cuda.is_available() or "cpu" not in possible)
        return "cuda" if gpu else "cpu"
    if wanted not in DEVICES:
        raise unknown("device", wanted, DEVICES)
    return wanted


def require(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise Unavailable("this needs an NVIDIA GPU, and PyTorch sees none; see `speedtrap doctor`")


def memory_bytes(device: str) -> int:
    if device == "cuda":
        return int(torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory)
    return host_memory()


def free_bytes(device: str) -> int:
    if device == "cuda":
        torch.cuda.empty_cache()
        return int(torch.cuda.mem_get_info()[0])
    return memory_bytes(device) * 7 // 8  # What the system caches, it gives back.


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*:\s*(.+)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.processor() or platform.machine()


def describe(device: str) -> dict[str, Any]:
    """A record's `machine`. It names no host and no user."""
    versions = {"speedtrap": VERSION, "torch": str(torch.__version__)}
    versions |= {it.language: version for it in all_toolchains() if (version := it.version())}
    common = {"device": device, "versions": versions}
    if device == "cpu" or not torch.cuda.is_available():
        return {"card": _cpu_name(), "driver": None, "threads": torch.get_num_threads(), **common}
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    green = green_multiprocessors()  # In the name, it keeps these times apart from the card's.
    return {
        "card": f"{card.name} ({green} SMs)" if green else card.name,
        **describe_card(),
        "capability": f"{card.major}.{card.minor}",
        "multiprocessors": green or card.multi_processor_count,
        "l2_bytes": l2_bytes(),
        "cuda_runtime": torch.version.cuda,
        **common,
    }
