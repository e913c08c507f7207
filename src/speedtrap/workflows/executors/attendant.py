"""What runs inside a station: takes one job at a time, for as long as its owner listens."""

import json
import os
import queue
import shutil
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from speedtrap.core import VERSION
from speedtrap.core.errors import SpeedtrapError
from speedtrap.runner import zygote
from speedtrap.workflows.executors.job import Job, Mirror

_HEARTBEAT_SECONDS = 10


def attend(descriptor: int, scratch: str) -> None:
    os.set_inheritable(descriptor, False)
    os.makedirs(scratch, exist_ok=True)
    connection, sending = Connection(descriptor), threading.Lock()
    mirror = Mirror(os.path.realpath(scratch))
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def send(**message: Any) -> None:
        with sending, suppress(OSError):
            connection.send_bytes(mirror.as_sent(json.dumps(message, default=str)).encode())

    def listen() -> None:
        """Leaves even in the middle of a job. The workers' keepers then end the workers."""
        try:
            while True:
                jobs.put(connection.recv())
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(0)

    def beat() -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            send()

    for task in (listen, beat):
        threading.Thread(target=task, daemon=True).start()
    zygote.start()
    import_module("speedtrap.workflows.bench")
    send(reply={"version": VERSION})
    while True:
        job = jobs.get()
        module, _, name = job.function.partition(":")
        try:
            send(reply=getattr(import_module(module), name)(**mirror.enter(job)))
        except SpeedtrapError as error:
            send(error=type(error).__name__, message=str(error))
        except Exception:  # After a GPU fault, for one, this process is of no more use.
            send(error="", message=traceback.format_exc(limit=-4).strip())
