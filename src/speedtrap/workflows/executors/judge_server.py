"""The loop inside a judge process: takes one job at a time, for as long as its owner listens."""

import errno
import gc
import json
import os
import pickle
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
from speedtrap.workflows.executors.job import JobContext
from speedtrap.workflows.executors.mirror import Mirror

_HEARTBEAT_SECONDS = 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def serve(descriptor: int, scratch: str) -> None:
    os.set_inheritable(descriptor, False)
    os.makedirs(scratch, exist_ok=True)
    connection, sending = Connection(descriptor), threading.Lock()
    tempfile.tempdir = scratch  # So that a job that is cut short leaves nothing behind.
    mirror, context = Mirror(os.path.join(os.path.realpath(scratch), "mirror")), JobContext()
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def send(**message: Any) -> None:
        with sending, suppress(OSError):
            connection.send_bytes(mirror.as_sent(json.dumps(message, default=str)).encode())

    def listen() -> None:
        """Leaves even in the middle of a job. The workers' supervisors then end the workers."""
        try:
            while True:
                jobs.put(connection.recv_bytes())
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(0)

    def heartbeat() -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            send()

    for task in (listen, heartbeat):
        threading.Thread(target=task, daemon=True).start()
    fork_server.start()
    gc.disable()  # An import leaves no garbage, and later collections can skip what it made.
    import_module("speedtrap.workflows.jobs.race")
    gc.freeze()
    gc.enable()
    send(reply={"version": VERSION})
    while True:
        job = jobs.get()
        try:
            send(reply=context.run(mirror.enter(pickle.loads(job))).to_json())
        except SpeedtrapError as error:
            send(error=type(error).__name__, message=str(error))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:  # No kernel's fault.
                text = f"cannot write temporary files in {scratch}: {error.strerror}"
                send(error=StorageError.__name__, message=text)
            else:  # After a GPU fault, for one, this process is of no more use.
                send(error="", message=traceback.format_exc(limit=-4).strip())
