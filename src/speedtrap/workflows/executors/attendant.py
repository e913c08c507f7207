"""What runs inside a station: takes one job at a time, for as long as its owner listens."""

import errno
import json
import os
import queue
import shutil
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from speedtrap.core import VERSION
from speedtrap.core.errors import SpeedtrapError, StorageError
from speedtrap.runner import fork_server
from speedtrap.workflows.executors.job import Job, Mirror

_HEARTBEAT_SECONDS = 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def attend(descriptor: int, scratch: str) -> None:
    os.set_inheritable(descriptor, False)
    os.makedirs(scratch, exist_ok=True)
    connection, sending = Connection(descriptor), threading.Lock()
    tempfile.tempdir = scratch  # So that a job that is cut short leaves nothing behind.
    mirror = Mirror(os.path.join(os.path.realpath(scratch), "mirror"))
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def send(**message: Any) -> None:
        with sending, suppress(OSError):
            connection.send_bytes(mirror.as_sent(json.dumps(message, default=str)).encode())

    def listen() -> None:
        """Leaves even in the middle of a job. The workers' supervisors then end the workers."""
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
    fork_server.start()
    import_module("speedtrap.workflows.bench")
    send(reply={"version": VERSION})
    while True:
        job = jobs.get()
        module, _, name = job.function.partition(":")
        try:
            send(reply=getattr(import_module(module), name)(**mirror.enter(job)))
        except SpeedtrapError as error:
            send(error=type(error).__name__, message=str(error))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:  # No kernel's fault.
                text = f"cannot write temporary files in {scratch}: {error.strerror}"
                send(error=StorageError.__name__, message=text)
            else:  # After a GPU fault, for one, this process is of no more use.
                send(error="", message=traceback.format_exc(limit=-4).strip())
