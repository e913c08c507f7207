"""What a kernel does with the GPU that its outputs do not show."""

from collections.abc import Callable

import torch

from speedtrap.core.errors import LaunchError
from speedtrap.core.op import Function, Inputs
from speedtrap.core.record import Finding
from speedtrap.judge.memory import guarded_allocations
from speedtrap.judge.tensors import fetch, fingerprints, tensors_in
from speedtrap.toolchains import driver
from speedtrap.torch_internals import keep_gpu_busy

_CYCLES_A_MILLISECOND = 1_700_000
_LOOKS = 2


def hold(milliseconds: float = 1.5) -> None:
    """Keeps the current stream busy. Work on a stream that does not wait for it runs first."""
    keep_gpu_busy(int(milliseconds * _CYCLES_A_MILLISECOND))


def _persisting_bytes() -> int:
    limit = driver.api().CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE
    try:
        return int(driver.call("cuCtxGetLimit", limit))
    except LaunchError:
        return 0


class Habits:
    """Made before the kernel is loaded."""

    def __init__(self) -> None:
        self._persisting = _persisting_bytes()
        self._side = torch.cuda.Stream()
        self._looks_left = _LOOKS
        self._found: list[Finding] = []

    def _uses_default_stream(self, function: Function, arguments: Callable[[], Inputs]) -> bool:
        """With another stream current and the default one held, its output is then late."""
        late = False
        for held in (False, True):  # The first call lets it set up for the new stream.
            inputs = arguments()
            torch.cuda.synchronize()
            if held:
                hold(30)
            with torch.cuda.stream(self._side):
                with guarded_allocations("cuda"):
                    outputs = tensors_in(function(*inputs))
                on_return = fingerprints(outputs)
            torch.cuda.synchronize()
            before, after = fetch(on_return, fingerprints(outputs))
            late = before != after
            del outputs
        return late

    def look(self, function: Function, arguments: Callable[[], Inputs]) -> list[Finding]:
        if self._looks_left:
            self._looks_left -= 1
            if self._uses_default_stream(function, arguments):
                text = (
                    "launches on the default stream, whatever stream is current: it is timed "
                    "in full here, but would be wrong on another stream or in a CUDA graph"
                )
                self._found, self._looks_left = [Finding("default-stream", text, "warning")], 0
        if _persisting_bytes() > self._persisting:
            text = "sets L2 cache aside to keep its data in; those lines are reset before each turn"
            return [*self._found, Finding("pins-l2", text, "warning")]
        return self._found
