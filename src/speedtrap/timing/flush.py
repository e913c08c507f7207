"""Empties the GPU's L2 cache."""

from contextlib import suppress

import torch

from speedtrap.core.errors import LaunchError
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
            # A window left on the stream would pin the next inputs as they are copied in.
            stream, api = torch.cuda.current_stream().cuda_stream, driver.api()
            window = api.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
            with suppress(LaunchError):
                driver.call("cuStreamSetAttribute", stream, window, api.CUstreamAttrValue())

    def __call__(self) -> None:
        self._buffer.sum()
