"""The judge's handle on a worker process."""

import json
import os
import re
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from torch import Tensor

from speedtrap.core.redaction import REDACTED, excerpt, redact, secrets
from speedtrap.runner import fork_server
from speedtrap.runner.mailbox import Mailbox, new_mailbox

_START_SECONDS = 300
_END_SECONDS = 30
_LONGEST_REPLY = 1 << 24
_LOG_TAIL = 2000


class WorkerFailure(Exception):
    """A request failed. `kind` is that of a finding, or `memory-taken` if the GPU's memory ran out
    because other processes hold it."""

    def __init__(self, kind: str, message: str, details: dict[str, str] | None = None) -> None:
        super().__init__(excerpt(message))
        self.kind = kind
        self.details = {key: excerpt(text) for key, text in (details or {}).items()}


class Worker:
    """Send a request, then receive its reply; several workers can work in between."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._lifeline, their_lifeline = socket.socketpair()
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._loaded = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._loaded_so_far = self._unread_replies = 0
        self._shared = new_mailbox()
        self._mailbox = Mailbox(self._shared)
        with their_lifeline, theirs:
            ends = [their_lifeline.fileno(), theirs.fileno()]
            fork_server.fork_worker(
                [*ends, self._shared, self._log.fileno(), self._loaded.fileno()]
            )
        self.adopt()

    def adopt(self) -> None:
        """Gives the worker this process's environment, folder and import path."""
        self._secrets = secrets()
        self.send("adopt", environment=dict(os.environ), folder=os.getcwd(), path=sys.path)
        self._deadline += _START_SECONDS  # Importing PyTorch is not the kernel's doing.
        while self._unread_replies:  # A worker that started ahead has some from before.
            self.receive()

    def send(self, request: str, extra_seconds: float = 0, **arguments: Any) -> None:
        self._deadline = time.monotonic() + self._timeout + extra_seconds
        self._unread_replies += 1
        with suppress(OSError):  # If the worker is gone, `receive` says why.
            self._connection.send((request, arguments))

    def has_replied(self) -> bool:
        return self._connection.poll()

    def receive(self) -> dict[str, Any]:
        if not self._connection.poll(max(0.0, self._deadline - time.monotonic())):
            text = f"did not return within {self._timeout:g} s; see --timeout"
            raise WorkerFailure("timeout", text, self._output())
        try:
            reply = dict(json.loads(self._connection.recv_bytes(_LONGEST_REPLY)))
        except (EOFError, OSError, ValueError, TypeError):
            raise self._cause_of_death() from None
        self._unread_replies -= 1
        reply = redact(reply, self._secrets)
        if "failure" in reply:
            details = {"trace": str(reply.get("trace")), **self._output()}
            raise WorkerFailure(str(reply["failure"]), str(reply.get("message")), details)
        return reply

    def outputs(self, layouts: list[Any], device: str) -> list[Tensor]:
        return self._mailbox.take(layouts, device)

    def newly_loaded(self) -> bytes:
        """The lines that `loaded_files.Watcher` has written since the last call."""
        descriptor, start = self._loaded.fileno(), self._loaded_so_far
        notes = os.pread(descriptor, os.fstat(descriptor).st_size - start, start)
        self._loaded_so_far += notes.rfind(b"\n") + 1
        return notes

    def _output(self) -> dict[str, str]:
        """The end of what it printed. A secret may begin before that, so more is read."""
        size = os.fstat(self._log.fileno()).st_size
        margin = max(map(len, self._secrets), default=0) * 4  # In bytes, of any characters.
        start = max(0, size - _LOG_TAIL - margin)
        log = os.pread(self._log.fileno(), size - start, start)
        for secret in map(os.fsencode, self._secrets):  # Masked at its own length first.
            log = log.replace(secret, b"\0" * len(secret))
        tail = re.sub(rb"\0+", REDACTED.encode(), log[-_LOG_TAIL:])
        return {"output": tail.decode(errors="replace")} if tail else {}

    def _exit_status(self, seconds: float) -> int | None:
        self._lifeline.settimeout(seconds)
        try:
            return int(self._lifeline.recv(16))
        except (OSError, ValueError):
            return None

    def _cause_of_death(self) -> WorkerFailure:
        status = self._exit_status(5)
        if status is None:
            return WorkerFailure("crash", "broke its worker's connection", self._output())
        if status == fork_server.TOO_MUCH_MEMORY:
            text = f"used more than {fork_server.memory_limit() / 2**30:.3g} GiB of memory"
            return WorkerFailure("memory", f"{text}; see SPEEDTRAP_MEMORY_GIB", self._output())
        if status >= 0:
            text = f"ended its process with status {status} before it returned"
            return WorkerFailure("exit", text, self._output())
        text = f"crashed: {signal.strsignal(-status)} (signal {-status})"
        hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
        return WorkerFailure("crash", text + hint, self._output())

    def hang_up(self) -> None:
        """Has the supervisor kill the process."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        """Waits until the process is killed and all that it started is gone."""
        self.hang_up()
        self._exit_status(_END_SECONDS)

    def close(self) -> None:
        """Waits until the process is gone, so that it cannot disturb what is timed next."""
        self.kill()
        with suppress(OSError):
            self._lifeline.recv(1)  # Returns when the supervisor ends.
        for resource in (self._lifeline, self._connection, self._log, self._loaded):
            resource.close()
        os.close(self._shared)
