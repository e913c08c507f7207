"""Workers that start ahead of need, since opening a CUDA context takes longer than a small check.

A warm worker has run no kernel's code, and serves one kernel like any other worker, so nothing of
one kernel reaches the next. Opening a context can disturb a race, so a race first calls `dismiss`.
"""

import atexit
import os
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from speedtrap.runner.worker import Worker, WorkerFailure


class _Setup(NamedTuple):
    device: str
    timeout: float
    card: int
    triton: bool
    """Whether Triton is imported, after which a kernel can no longer set its variables."""
    variables: dict[str, str]


_idle: deque[tuple[_Setup, Worker]] = deque()
_ending: list[Worker] = []


def _setup(device: str, timeout: float, index: int, triton: bool) -> _Setup:
    read_once = ("CUDA", "TRITON", "PYTORCH", "NVIDIA")
    variables = {name: it for name, it in os.environ.items() if name.startswith(read_once)}
    return _Setup(device, timeout, index, triton, variables)


def prestart(
    device: str,
    timeout: float,
    index: int = 0,
    triton: bool = False,
    count: int = 2,
    op: str | None = None,
) -> None:
    """Two serve a series of kernels: one opens its context while the other's kernel is judged.

    While they wait, they load what PyTorch needs for a check of the library op `op`.
    """
    setup = _setup(device, timeout, index, triton)
    if _idle and _idle[0][0] != setup:
        dismiss()
    while len(_idle) < count:
        _idle.append((setup, worker := Worker(timeout)))
        worker.send("open", device=device, index=index, triton=triton)
        if op:
            worker.send("warm_up", op=op, device=device, triton=triton)


def _reap() -> None:
    while _ending:
        _ending.pop().close()


def retire(workers: Sequence[Worker]) -> None:
    """Kills workers and all that they started, but does not wait for their contexts to close."""
    for worker in workers:
        worker.hang_up()
    for worker in workers:
        worker.kill()
    _reap()
    _ending.extend(workers)


@atexit.register
def dismiss() -> None:
    """When it returns, no idle or retired worker is left."""
    retire([worker for _, worker in _idle])
    _idle.clear()
    _reap()


def new_worker(device: str, timeout: float, index: int, takes_triton: bool) -> Worker:
    """A warm worker if one fits and is alive. The death of one is no kernel's fault."""
    fitting = [_setup(device, timeout, index, it) for it in (False, takes_triton)]
    while _idle and _idle[0][0] in fitting:
        _, worker = _idle.popleft()
        try:
            worker.adopt()
        except WorkerFailure:
            worker.close()
        else:
            return worker
    return Worker(timeout)
