"""A user's own program as a proposer: JSON on its standard input, source on its output."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.proposal import Proposal

_ERROR_TAIL = 1500


def _words(command: str) -> list[str]:
    try:
        words = [command] if os.path.isfile(command) else shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--proposer {command}: {error}") from error
    if words and os.path.isfile(words[0]):
        words[0] = os.path.abspath(words[0])
        if words[0].endswith(".py"):
            return [sys.executable, *words]
    if not words or not shutil.which(words[0]):
        raise UsageError(f"--proposer {command}: not a .py file, and no program that can be run")
    return words


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


class Program:
    """It is the user's, and so runs unconfined, with the user's keys."""

    def __init__(
        self, command: str, model: str | None, temperature: float | None, keys: Keys, wait: float
    ) -> None:
        self._command = _words(command)
        script = next(filter(os.path.isfile, self._command[1:2]), self._command[0])
        self.label = f"program {Path(script).name}"
        self.model, self.temperature = model, temperature
        self._environment, self._wait = keys.environment, wait
        self._running: set[subprocess.Popen[bytes]] = set()

    def prompt(self, request: dict[str, Any]) -> str:
        return json.dumps({**request, "model": self.model, "temperature": self.temperature})

    def propose(self, request: dict[str, Any]) -> Proposal:
        try:
            process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"cannot run {self.label}: {error.strerror}") from error
        self._running.add(process)
        with process:
            try:
                output, errors = process.communicate(self.prompt(request).encode(), self._wait)
            except subprocess.TimeoutExpired:
                _kill(process)
                text = f"{self.label} gave no reply within {self._wait:g} s; see --reply-timeout"
                return Proposal("", error=text)
            finally:
                self._running.discard(process)
        reply, said = output.decode(errors="replace"), errors.decode(errors="replace").strip()
        if process.returncode:
            text = f"{self.label} ended with status {process.returncode}\n{said[-_ERROR_TAIL:]}"
            return Proposal(reply, error=text.strip())
        return Proposal(reply)

    def close(self) -> None:
        for process in list(self._running):
            _kill(process)
