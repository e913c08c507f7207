"""What runs inside a worker: loads one kernel, then runs trials and turns on request.

Requests arrive pickled. Replies leave as JSON, since the judge must not unpickle anything that a
kernel could have written. A worker never sees a reference or decides a verdict.
"""

import json
import os
import sys
import traceback
from dataclasses import asdict
from multiprocessing.connection import Connection
from typing import Any

import torch

from speedtrap.core.case import Case
from speedtrap.core.errors import BuildError, SpeedtrapError, Unavailable
from speedtrap.core.record import Finding
from speedtrap.formats.spec import KernelSpec
from speedtrap.judge.settings import full_precision
from speedtrap.judge.trial import Trials, plain_outputs
from speedtrap.runner.mailbox import Mailbox
from speedtrap.timing.method import TurnPlan
from speedtrap.timing.stopwatch import GpuStopwatch, Stopwatch

Reply = dict[str, Any]

_FAILURES = {
    NotImplementedError: "declined",
    Unavailable: "unavailable",
    BuildError: "build",
    SyntaxError: "build",
    SystemExit: "exit",
}


class Service:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox

    def adopt(self, environment: dict[str, str], folder: str, path: list[str]) -> Reply:
        """Takes on the judge's surroundings, which may have changed since the server started."""
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        sys.path[:] = path
        return {}

    def load(self, spec: KernelSpec, device: str, index: int, threads: int) -> Reply:
        torch.set_num_threads(threads)
        if device == "cuda":
            torch.cuda.set_device(index)
            torch.cuda.synchronize()  # Creates the context that the stopwatch needs.
        self._device = device
        self._op = spec.problem.load()
        kernel = spec.load(self._op)
        function = kernel.program.load()
        # Guarding replaces torch.empty, which would change what torch.compile traces.
        self._trials = Trials(function, device, guard_outputs=not kernel.baseline)
        self._stopwatch = (GpuStopwatch if device == "cuda" else Stopwatch)(function)
        return {}

    def _send(self, outputs: list[torch.Tensor], findings: list[Finding]) -> Reply:
        return {"outputs": self._mailbox.put(outputs), "findings": list(map(asdict, findings))}

    def trial(self, case: Case, seed: int) -> Reply:
        return self._send(*self._trials.run(self._op.make_inputs(case, seed, self._device)))

    def turn(self, case: Case, seeds: list[int], plan: TurnPlan) -> Reply:
        """Every call of every turn gets values that the kernel has not seen."""
        self._trials.forget()
        sets = [self._op.make_inputs(case, seed, self._device) for seed in seeds]
        return asdict(self._stopwatch.turn(sets, plan))

    def timed_output(self, index: int) -> Reply:
        return self._send(*plain_outputs(self._stopwatch.results[index], self._device))

    def release(self) -> Reply:
        self._trials.forget()
        self._stopwatch.results = []
        if self._device == "cuda":
            torch.cuda.empty_cache()
        return {}


def _failure(error: BaseException) -> Reply:
    kind = next((name for base, name in _FAILURES.items() if isinstance(error, base)), "exception")
    if kind == "exit":
        message = "called exit() before it returned"
    elif isinstance(error, SpeedtrapError | NotImplementedError):
        message = str(error) or "the kernel declines this case"
    else:
        message = "".join(traceback.format_exception_only(error)).strip()
    return {
        "failure": kind,
        "message": message,
        "trace": "".join(traceback.format_exception(error)),
    }


def serve(channel: int, mailbox: int) -> None:
    connection, service, dumps = Connection(channel), Service(Mailbox(mailbox)), json.dumps
    with full_precision():
        while True:
            request, arguments = connection.recv()
            try:
                reply = getattr(service, request)(**arguments)
            except BaseException as error:
                reply = _failure(error)
            connection.send_bytes(dumps(reply).encode())
