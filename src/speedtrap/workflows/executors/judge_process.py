"""A judge in a process of its own, which sees one card and stays warm between jobs."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from speedtrap.core import errors
from speedtrap.runner import sandbox
from speedtrap.workflows.executors.job import Lost

Message = dict[str, Any]

_SILENCE_SECONDS = 300
_LONGEST_REPLY = 1 << 28
_LOG_TAIL = 1000


class JudgeProcess:
    """`card` is a value for CUDA_VISIBLE_DEVICES; None leaves that as it is."""

    def __init__(self, card: str | None, confined: bool) -> None:
        self._unconfined = sandbox.obstacle() if confined else None
        boxed = confined and not self._unconfined
        self._scratch = None if boxed else tempfile.mkdtemp(prefix="speedtrap-")
        environment = sandbox.bare_environment(os.environ) if confined else dict(os.environ)
        if card is not None:
            environment["CUDA_VISIBLE_DEVICES"] = card
        ours, theirs = socket.socketpair()
        path = [*filter(None, sys.path), str(Path(__file__).parents[3])]
        code = (
            f"import sys; sys.path[:] = {path!r}; from {__package__}.judge_server import serve; "
            f"serve({theirs.fileno()}, {self._scratch or '/tmp/speedtrap-job'!r})"
        )
        command = [sys.executable, "-c", code]
        self._socket, self._connection = ours, Connection(os.dup(ours.fileno()))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                sandbox.confine(command) if boxed else command,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def handshake(self) -> Message:
        """Waits until it is ready. `unconfined` says why the sandbox is missing, or is None."""
        return {**self._receive(), "unconfined": self._unconfined}

    def run(self, job: bytes) -> Message:
        """Takes a pickled `Job`, so that passing it on imports nothing."""
        with suppress(OSError):  # If it is gone, `_receive` says why.
            self._connection.send_bytes(job)
        return self._receive()

    def _receive(self) -> Message:
        message: Message = {}
        try:
            while not message:  # An empty one is a heartbeat.
                if not self._connection.poll(_SILENCE_SECONDS):
                    raise Lost(f"the judging process was silent for {_SILENCE_SECONDS} s")
                message = json.loads(self._connection.recv_bytes(_LONGEST_REPLY))
        except (EOFError, OSError, ValueError):
            raise Lost(self._cause_of_death()) from None
        if "reply" in message:
            return dict(message["reply"])
        if not message["error"]:
            raise Lost(f"the judging process failed:\n{message['message']}")
        raise getattr(errors, message["error"], errors.SpeedtrapError)(message["message"])

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        status, log = self._process.returncode, self._log.fileno()
        how = f"by signal {-status}" if status and status < 0 else f"with status {status}"
        tail = os.pread(log, _LOG_TAIL, max(0, os.fstat(log).st_size - _LOG_TAIL))
        return f"the judging process ended {how}\n{tail.decode(errors='replace')}".strip()

    def interrupt(self) -> None:
        """Makes `handshake` or `run` give up. For another thread to call."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        for resource in (self._socket, self._connection, self._log):
            resource.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
