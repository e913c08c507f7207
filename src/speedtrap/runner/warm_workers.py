"""Workers that start ahead of need, since opening a CUDA context takes longer than a small check.

A warm worker has run no kernel's code, and serves one kernel like any other worker. Opening a
context can disturb a race, so only a process that times nothing may keep warm workers.
"""

from collections import defaultdict, deque

from speedtrap.runner.worker import Worker, WorkerFailure

_IDLE_WORKERS = 2
"""One for the kernel at hand, and one that opens its context while that kernel is judged."""

_idle: defaultdict[tuple[str, float], deque[Worker]] = defaultdict(deque)


def prestart(device: str, timeout: float) -> None:
    """For a process that sees one card."""
    waiting = _idle[device, timeout]
    while len(waiting) < _IDLE_WORKERS:
        waiting.append(worker := Worker(timeout))
        worker.send("open", device=device, index=0)


def new_worker(device: str, timeout: float) -> Worker:
    """A warm worker if one is alive. The death of one is no kernel's fault."""
    waiting = _idle[device, timeout]
    while waiting:
        worker = waiting.popleft()
        try:
            worker.receive()
            worker.adopt()
        except WorkerFailure:
            worker.close()
        else:
            return worker
    return Worker(timeout)
