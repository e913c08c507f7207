"""One call under PyTorch's profiler, which needs no hardware counters."""

import gc
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch.autograd import profiler

from speedtrap.core.op import Function, Inputs
from speedtrap.judge.libraries import outermost

_KEPT = ("name", "cat", "ph", "ts", "dur", "pid", "tid", "args")
_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset", "cpu_op", "cuda_runtime", "cuda_driver")
_MOST_EVENTS = 20_000


def _triton_spills() -> dict[str, int]:
    """In bytes a thread, by the name and the register count of a kernel."""
    compiler, spills = sys.modules.get("triton.compiler.compiler"), dict[str, int]()
    for it in gc.get_objects() if compiler else ():
        if compiler and type(it) is compiler.CompiledKernel and "n_spills" in vars(it):
            spills[f"{it.name} {it.n_regs}"] = max(
                spills.get(f"{it.name} {it.n_regs}", 0), 4 * it.n_spills
            )
    return spills


def events_of(session: profiler.profile) -> list[dict[str, Any]]:
    """In Chrome's trace format."""
    with tempfile.TemporaryDirectory() as folder:
        session.export_chrome_trace(str(Path(folder, "trace.json")))
        return [*json.loads(Path(folder, "trace.json").read_text(errors="replace"))["traceEvents"]]


def record_trace(function: Function, inputs: Inputs, device: str) -> dict[str, Any]:
    """`events` in Chrome's trace format, the library `calls`, and what Triton knows of `spills`."""
    on_gpu = device == "cuda"
    function(*inputs)
    if on_gpu:
        torch.cuda.synchronize()
    session = profiler.profile(use_device="cuda" if on_gpu else None, use_kineto=True)
    with session, profiler.record_function("call"):
        function(*inputs)
    events = events_of(session)
    wanted = [it for it in events if it.get("cat") in _CATEGORIES or it.get("name") == "call"]
    return {
        "events": [{key: it[key] for key in _KEPT if key in it} for it in wanted[:_MOST_EVENTS]],
        "calls": outermost(session.function_events),
        "spills": _triton_spills(),
    }
