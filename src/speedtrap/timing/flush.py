"""Empties the GPU's L2 cache."""

import torch

from speedtrap.toolchains import driver


def l2_bytes() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)


class Flush:
    """Reads a large buffer. Writing one would leave dirty lines for the timed kernel to evict."""

    def __init__(self) -> None:
        self._buffer = torch.zeros(l2_bytes(), dtype=torch.float32, device="cuda")

    def unpin(self) -> None:
        """Frees the lines that a kernel marked as persisting. Call it on an idle card."""
        if torch.cuda.get_device_capability() >= (8, 0):
            driver.call("cuCtxResetPersistingL2Cache")

    def __call__(self) -> None:
        self._buffer.sum()
