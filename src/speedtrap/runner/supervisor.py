"""Lets a process end all that descends from it, daemons included.

Killing a process group misses a child that starts a session of its own. But when its parent dies,
Linux hands that child to the nearest ancestor that has declared itself a subreaper.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.05


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap(child: int) -> int | None:
    """Collects the children that have ended. If `child` is one of them, returns its exit status."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended in (0, child):
            return os.waitstatus_to_exitcode(status) if ended else None


def _children(of: int) -> Iterator[int]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError, IndexError):
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == of:
                yield int(process.name)


def is_only_descendant(child: int) -> bool:
    """Looks at its children first: they become ours if it ends in between."""
    return not any(_children(child)) and set(_children(os.getpid())) <= {child}


def kill_descendants() -> None:
    """One generation at a time, as each is adopted."""
    while True:
        killed = []
        for child in _children(os.getpid()):
            with suppress(OSError):  # Such as one that runs as another user.
                os.kill(child, signal.SIGKILL)
                killed.append(child)
        if not killed:
            return
        for child in killed:
            os.waitpid(child, 0)


def supervised(command: Sequence[str]) -> list[str]:
    """A command that runs this one until it ends or until standard input closes, and then kills
    all that it has left."""
    return [sys.executable, "-I", "-S", __file__, *command]


def _run(command: Sequence[str]) -> None:
    adopt_orphans()
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while reap(process.pid) is None and not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
        pass
    kill_descendants()
    os._exit(0)


if __name__ == "__main__":
    _run(sys.argv[1:])
