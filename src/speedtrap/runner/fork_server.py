"""A server that imports PyTorch once and forks a fresh worker on each request.

Each worker has a supervisor above it, which reports how it ended and kills all its descendants as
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

from speedtrap.runner import supervisor

TOO_MUCH_MEMORY = 1000
"""Reported in place of an exit status."""

GC_THRESHOLD = 100_000
"""With the default, a good part of importing PyTorch goes on collecting no garbage."""

_PRELOAD = b"p"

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
    """`descriptors` are the worker's lifeline, channel, mailbox, log and list of loaded files."""
    socket.send_fds(start(), [b"w"], descriptors)


def preload_symbolic_shapes() -> None:
    """PyTorch imports them, which takes most of a second, for its first meta tensor or explicit
    upstream gradient. The server then does that once, and not each later worker."""
    start().sendall(_PRELOAD)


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
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 5)
        if not message:
            os._exit(0)
        if message == _PRELOAD:
            import_module("torch.fx.experimental.symbolic_shapes")
            gc.freeze()
        elif os.fork() == 0:
            try:
                requests.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _supervise(*descriptors)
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


def _supervise(lifeline: int, channel: int, *others: int) -> None:
    supervisor.adopt_orphans()
    worker = os.fork()
    if worker == 0:
        os.close(lifeline)
        _work(channel, *others)
    with suppress(OSError):
        os.setpgid(worker, worker)
    os.close(channel)
    status, limit = None, memory_limit()
    while status is None and not select.select([lifeline], [], [], supervisor.POLL_SECONDS)[0]:
        if (status := supervisor.reap(worker)) is None and _resident_bytes(worker) > limit:
            status = TOO_MUCH_MEMORY
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    # The status tells the judge that none of the kernel's code runs any more. The end of the
    # lifeline tells it that the worker is gone too, which takes a while with a CUDA context.
    if not supervisor.is_only_descendant(worker):
        supervisor.kill_descendants()
    with suppress(OSError):  # The judge has died.
        os.write(lifeline, str(-signal.SIGKILL if status is None else status).encode())
    supervisor.kill_descendants()


def _work(channel: int, mailbox: int, log: int, loaded: int) -> None:
    try:
        os.setpgid(0, 0)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        for output in (1, 2):
            os.dup2(log, output)
        os.set_inheritable(channel, False)
        faulthandler.enable()
        import_module("speedtrap.runner.service").serve(channel, mailbox, loaded)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
