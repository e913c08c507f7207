"""Uses the seconds that importing PyTorch takes. Call it before anything imports that."""

import gc
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from speedtrap.core.errors import SpeedtrapError
from speedtrap.formats.cuda_file import CudaFile
from speedtrap.formats.source import read_text, takes_triton_as_it_is
from speedtrap.runner import fork_server
from speedtrap.toolchains import driver


def _prepare_gpu(path: Path) -> None:
    """Builds a .cu file, and creates the judge's context. Any error will come up again."""
    with suppress(SpeedtrapError, OSError):
        driver.call("cuInit", 0)
        if path.suffix == ".cu" and not re.search("PYBIND11_MODULE|launch=ladder", read_text(path)):
            CudaFile(path, driver.capability(0)).build()
        driver.call("cuDevicePrimaryCtxRetain", 0)


def head_start(kernels: Sequence[str] | None, device: str | None) -> None:
    on_gpu = bool(kernels) and device != "cpu"
    fork_server.start(triton=on_gpu and all(map(takes_triton_as_it_is, kernels or ())))
    gc.set_threshold(fork_server.GC_THRESHOLD)
    if on_gpu and kernels and len(kernels) == 1 and kernels[0].endswith((".cu", ".py")):
        threading.Thread(target=_prepare_gpu, args=[Path(kernels[0])]).start()
