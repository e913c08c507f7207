"""The library calls that a kernel makes while it runs."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

import torch
from torch.autograd import profiler

from speedtrap.core.op import Function, Inputs
from speedtrap.core.record import Finding
from speedtrap.torch_internals import profile_all_threads, recording_operators

_DATA_MOVEMENT = re.compile(
    r"(new_)?(empty|zeros|ones|full)(_like|_strided)?|(fill|zero|copy|set|resize|detach)_|clone"
    r"|to|_to_copy|type_as|item|_local_scalar_dense|lift_fresh|record_stream|(constant_)?pad(_nd)?"
    r"|cat|stack|broadcast_tensors|is_\w+|result_type|size|stride|scalar_tensor|_unsafe_view|(un)?squeeze_"
    r"|output_nr|_version"
)
_OUR_API = re.compile(r"speedtrap\.(ops\.\w+\.op|models\..*)")
_VENDOR_KERNEL = re.compile(
    r"nvjet|cublas|cudnn|xmma|cutlass3x_sm|cutlass_\d\d_|^(ampere|volta|turing|maxwell)_"
    r"|gemv2[NT]_kernel|internal::gemvx|gemmk1_kernel|gemmSN_|splitKreduce_kernel"
)


@cache
def computes(name: str) -> bool:
    """Whether it is an operator of PyTorch's that does more than allocate, view, copy or fill."""
    space, _, short = name.partition("::")
    if space != "aten" or _DATA_MOVEMENT.fullmatch(short):
        return False
    packet = getattr(torch.ops.aten, short, None)
    return not (packet and any(getattr(packet, it).is_view for it in packet.overloads()))


def _is_outermost(name: str, callers: Iterable[str]) -> bool:
    return computes(name) and not any(it.startswith("aten::") for it in callers)


def outermost(events: Iterable[Any]) -> list[str]:
    """The computing operators that no other operator called."""

    def callers(event: Any) -> Iterator[str]:
        while event := event.cpu_parent:
            yield event.name

    return [event.name for event in events if _is_outermost(event.name, callers(event))]


@contextmanager
def watching(calls: set[str]) -> Iterator[None]:
    """Adds PyTorch's operators, NumPy, and speedtrap's own ops. Leaves CUDA's tracing alone,
    which would slow every later launch."""

    def spy(frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and called.__name__ == "numpy" and "numba" not in sys.modules:
            calls.add("numpy")
        elif event == "call" and _OUR_API.fullmatch(frame.f_globals.get("__name__", "")):
            caller = frame.f_back.f_globals.get("__name__", "") if frame.f_back else ""
            if caller.startswith("speedtrap_kernel") and frame.f_code.co_name[0].isalpha():
                calls.add(f"speedtrap.{frame.f_code.co_name}")

    with recording_operators() as ran:
        sys.setprofile(spy)
        try:
            yield
        finally:
            sys.setprofile(None)
    for *callers, name in ran:
        if name.startswith("speedtrap::") or _is_outermost(name, callers):
            calls.add(name)


def is_vendor_kernel(name: str) -> bool:
    return bool(_VENDOR_KERNEL.search(name))


def vendor_kernels(function: Function, inputs: Inputs) -> set[str]:
    """The kernels of cuBLAS and cuDNN that a call launches, by whatever route."""
    with profiler.profile(use_device="cuda", use_kineto=True) as session:
        function(*inputs)
    names = (it.name() for it in session.kineto_results.events() if it.device_type().name == "CUDA")
    return {name[:80] for name in names if is_vendor_kernel(name)}


def operators_on_any_thread(function: Function, inputs: Inputs) -> set[str]:
    """`watching` sees only the thread that calls."""
    with profiler.profile(use_kineto=True, experimental_config=profile_all_threads()) as session:
        function(*inputs)
    return set(outermost(session.function_events))


def findings(calls: Iterable[str], forbidden: bool) -> list[Finding]:
    if not (names := sorted(calls)):
        return []
    shown = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    text = f"calls {shown}" + ", which --no-library forbids" * forbidden
    return [
        Finding("library-call", text, "error" if forbidden else "note", details={"calls": names})
    ]
