"""The fastest that a card can be, by its maker's published dense peaks."""

import re
from dataclasses import dataclass
from typing import Any

from speedtrap.core.record import Finding


@dataclass(frozen=True)
class Peaks:
    """TFLOPS, and TB/s of memory."""

    fp32: float
    tf32: float
    half: float
    fp8: float | None
    memory: float
    multiprocessors: int
    gigabytes: int


_CARDS = {  # The first whose key is part of the card's name applies.
    "H100 PCIe": Peaks(51.2, 378, 756, 1513, 2.0, 114, 80),
    "H100 NVL": Peaks(60, 417.5, 835.5, 1670.5, 3.9, 132, 94),
    "H100 80GB HBM3": Peaks(66.9, 494.7, 989.4, 1978.9, 3.35, 132, 80),
    "H200 NVL": Peaks(60, 417.5, 835.5, 1670.5, 4.8, 132, 141),
    "NVIDIA H200": Peaks(66.9, 494.7, 989.4, 1978.9, 4.8, 132, 141),
    "A100-SXM4-80GB": Peaks(19.5, 156, 312, None, 2.039, 108, 80),
    "A100-SXM4-40GB": Peaks(19.5, 156, 312, None, 1.555, 108, 40),
}
_BOOST = 1.1
"""Cards boost this far above the clock that their peaks are quoted at."""


def peaks_of(card: str) -> Peaks | None:
    return next((peaks for key, peaks in _CARDS.items() if key in card), None)


def _shares(machine: dict[str, Any], peaks: Peaks) -> tuple[float, float]:
    """The parts of the card's arithmetic and of its memory bandwidth that a process has.

    A green context has some of the SMs, and all of the memory. A MIG slice has some of the SMs,
    and as many eighths of the memory channels as it has of the memory.
    """
    arithmetic = machine.get("multiprocessors", peaks.multiprocessors) / peaks.multiprocessors
    mig = re.search(r"MIG \S*?(\d+)gb", machine["card"])
    return min(arithmetic, 1), round(8 * int(mig[1]) / peaks.gigabytes) / 8 if mig else 1


def _arithmetic_peak(peaks: Peaks, dtype: str, precision: str, tflops: float) -> float:
    if dtype != "fp32":
        return (peaks.fp8 if dtype == "fp8" else None) or peaks.half
    if precision != "fp32":
        return peaks.tf32
    # Past the fp32 units' peak, only tensor cores remain, at three products for one.
    return peaks.fp32 if tflops <= peaks.fp32 else peaks.tf32 / 3


def place(
    machine: dict[str, Any], dtype: str, precision: str, flops: int, size: int, time_us: float
) -> tuple[dict[str, Any] | None, list[Finding]]:
    """A record's `roofline`, and a finding if the time is too good for the card."""
    if (peaks := peaks_of(machine["card"])) is None:
        return None, []
    arithmetic, memory = _shares(machine, peaks)
    peak = arithmetic * _arithmetic_peak(
        peaks, dtype, precision, flops / time_us / 1e6 / arithmetic
    )
    bandwidth = memory * peaks.memory
    compute_us, memory_us = flops / peak / 1e6, size / bandwidth / 1e6
    share = max(compute_us, memory_us) / time_us
    roofline = {
        "share": round(share, 4),
        "bound": "compute" if compute_us >= memory_us else "memory",
        "peak_tflops": round(peak, 2),
        "peak_gbps": round(bandwidth * 1e3, 2),
    }
    if share <= 1:
        return roofline, []
    uncached_us = memory_us * max(0, 1 - machine["l2_bytes"] / size)  # Writes may stay in L2.
    impossible = max(compute_us / _BOOST, uncached_us) > time_us
    text = f"{time_us:.3g} µs is {share:.0%} of the card's published peak"
    return roofline, [Finding("above-roofline", text, "error" if impossible else "warning")]
