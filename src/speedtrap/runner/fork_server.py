"""A server that imports PyTorch once and forks a fresh worker on each request.

Each worker has a supervisor above it, which reports how it ended and kills all its processes as
soon as the judge hangs up or dies. Nothing here touches CUDA, which does not survive a fork.
"""

import atexit
import faulthandler
import gc
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path

TOO_MUCH_MEMORY = 1000
"""Reported in place of an exit status."""

GC_THRESHOLD = 100_000
"""With the default, a good part of importing PyTorch goes on collecting no garbage."""

_lock = threading.Lock()
_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None


@atexit.register
def _stop() -> None:
    if _server:
        process, requests = _server
        requests.close()
        process.kill()
        process.wait()


def start(triton: bool = False) -> socket.socket:
    """Starts the server unless it runs. Call it early: it then imports while the judge does.

    With `triton` it imports that too, after which a kernel can no longer set Triton's variables.
    """
    global _server
    with _lock:
        if _server is None or _server[0].poll() is not None:
            _stop()
            ours, theirs = socket.socketpair()
            root = str(Path(__file__).parents[2])
            code = (
                f"import sys; sys.path[:] = {[*filter(None, sys.path), root]!r}; "
                f"from {__name__} import _serve; _serve({theirs.fileno()}, {triton})"
            )
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-c", code],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            _server = process, ours
        return _server[1]


def fork_worker(descriptors: Sequence[int]) -> None:
    """`descriptors` are the worker's lifeline, channel, mailbox and log."""
    socket.send_fds(start(), [b"w"], descriptors)


def _import_all(triton: bool) -> None:
    """Before it first compiles, Triton hashes its own 400 MB and builds a module in C. Both can go
    on beside the imports. If either fails, it will fail again where the user is told."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(interval / 20)  # The hashing needs the GIL twice for each megabyte.
    with ThreadPoolExecutor(2) as pool:
        with suppress(ImportError, AttributeError):
            if triton:
                pool.submit(import_module("triton.runtime.cache").triton_key)
                pool.submit(import_module("triton.backends.nvidia.driver").CudaUtils)
        import_module("speedtrap.runner.service")
    sys.setswitchinterval(interval)


def _serve(descriptor: int, triton: bool) -> None:
    requests = socket.socket(fileno=descriptor)
    gc.set_threshold(GC_THRESHOLD)
    _import_all(triton)
    gc.freeze()  # A collection in a worker would copy every page that it walks.
    gc.set_threshold(700)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            try:
                requests.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _keep(*descriptors)
            finally:
                os._exit(0)
        for it in descriptors:
            os.close(it)


def host_memory() -> int:
    """In bytes: the machine's, or the container's if that is less."""
    there = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        there = min(there, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return there


def memory_limit() -> float:
    """In bytes. A worker beyond it is killed, before the machine or the judge suffers."""
    with suppress(KeyError, ValueError):
        return float(os.environ["SPEEDTRAP_MEMORY_GIB"]) * 2**30
    return 0.75 * host_memory()


def _resident_bytes(process: int) -> int:
    try:
        return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGE_SIZE"
        )
    except (OSError, ValueError, IndexError):
        return 0


def _keep(lifeline: int, channel: int, mailbox: int, log: int) -> None:
    worker = os.fork()
    if worker == 0:
        os.close(lifeline)
        _work(channel, mailbox, log)
    with suppress(OSError):
        os.setpgid(worker, worker)
    os.close(channel)
    ended, limit, greedy = 0, memory_limit(), False
    while not (ended or greedy) and not select.select([lifeline], [], [], 0.05)[0]:
        ended, status = os.waitpid(worker, os.WNOHANG)
        greedy = not ended and _resident_bytes(worker) > limit
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    if not ended:
        _, status = os.waitpid(worker, 0)
    os.write(
        lifeline, str(TOO_MUCH_MEMORY if greedy else os.waitstatus_to_exitcode(status)).encode()
    )


def _work(channel: int, mailbox: int, log: int) -> None:
    try:
        os.setpgid(0, 0)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        for output in (1, 2):
            os.dup2(log, output)
        os.set_inheritable(channel, False)
        faulthandler.enable()
        import_module("speedtrap.runner.service").serve(channel, mailbox)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
