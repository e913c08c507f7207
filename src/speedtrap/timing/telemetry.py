"""Clock, power and throttle reasons, read from NVML. Nothing here changes a setting."""

import statistics
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "temperature",
    0x40: "hardware temperature",
    0x80: "power brake",
}


@cache
def _card() -> Any:
    import pynvml

    uuid = torch.cuda.get_device_properties(torch.cuda.current_device()).uuid
    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
    except pynvml.NVMLError:
        return None


def describe_card() -> dict[str, Any]:
    import pynvml

    if (card := _card()) is None:
        return {"driver": None}
    try:
        limit = pynvml.nvmlDeviceGetEnforcedPowerLimit(card) / 1e3
    except pynvml.NVMLError:
        limit = None
    return {"driver": pynvml.nvmlSystemGetDriverVersion(), "power_limit_w": limit}


def read_sensors() -> dict[str, Any]:
    """Empty where NVML does not answer."""
    import pynvml

    if (card := _card()) is None:
        return {}
    try:
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
        # The plain power reading is an average over a second, which is longer than a turn.
        (power,) = pynvml.nvmlDeviceGetFieldValues(card, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        milliwatts = pynvml.nvmlDeviceGetPowerUsage(card) if power.nvmlReturn else power.value.uiVal
        return {
            "clock_mhz": pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
            "power_w": milliwatts / 1e3,
            "throttle": [name for bit, name in _THROTTLES.items() if reasons & bit],
        }
    except (pynvml.NVMLError, AttributeError):
        return {}


def summarise(readings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The medians over turns, and every throttle reason seen."""
    seen = [reading for reading in readings if reading]
    if not seen:
        return {}
    medians = {key: statistics.median(it[key] for it in seen) for key in ("clock_mhz", "power_w")}
    return {**medians, "throttle": sorted({reason for it in seen for reason in it["throttle"]})}
