"""The Ray executor: an actor holds each GPU of the cluster, and keeps a judge process on it."""

import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from speedtrap.core.errors import Unavailable
from speedtrap.workflows.executors.job import Lost
from speedtrap.workflows.executors.judge_process import JudgeProcess, Message
from speedtrap.workflows.executors.pool import Pool

_PATIENCE_SECONDS = 120
_REACH_SECONDS = 10
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_LOCAL_ONLY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, the second keeps Ray on loopback on Linux too."""


def _ray() -> Any:
    try:
        import ray
    except ImportError as error:
        remedy = "`pip install '.[ray]'` in speedtrap's clone"
        raise Unavailable(f"--executor ray needs Ray: {remedy}") from error
    return ray


@contextmanager
def _on_loopback() -> Iterator[Any]:
    """Yields Ray, which otherwise turns 127.0.0.1 into this machine's outward address."""
    with mock.patch.dict(os.environ, _LOCAL_ONLY):
        ray = _ray()
        with mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
            yield ray


def start_local_ray() -> Any:
    """An instance on loopback that talks to nothing else. Returns what `ray.init` does."""
    # With the dashboard and usage statistics off, Ray still starts its API server, which asks
    # the clouds' metadata addresses where it is. Jobs do not need that server.
    with _on_loopback() as ray, mock.patch("ray._private.node.Node.start_api_server"):
        start = partial(ray.init, "local", include_dashboard=False, object_store_memory=1 << 29)
        try:
            return start(**_QUIET)
        except Exception:  # On a busy machine, its own processes can miss their deadline.
            ray.shutdown()
            return start(**_QUIET)


class _Actor:
    """Ray has set CUDA_VISIBLE_DEVICES to the card that it holds."""

    def handshake(self, confined: bool) -> Message:
        self._judge = JudgeProcess(None, confined)
        return self._judge.handshake()

    def run(self, job: bytes) -> Message:
        return self._judge.run(job)


class _RemoteJudge:
    def __init__(self, resources: dict[str, Any], confined: bool) -> None:
        self._ray = _ray()
        self._actor = self._ray.remote(_Actor).options(**resources).remote()
        self._confined = confined
        self._interrupted = threading.Event()

    def _await(self, call: Any, patience: float = float("inf")) -> Message:
        deadline = time.monotonic() + patience
        while not self._ray.wait([call], timeout=0.5)[0]:
            if self._interrupted.is_set():
                raise Lost("interrupted")
            if time.monotonic() > deadline:
                deadline = float("inf")
                warnings.warn("still waiting for Ray to free a card", stacklevel=1)
        try:
            return dict(self._ray.get(call))
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), Exception):
                raise cause from None
            raise Lost(f"the Ray worker was lost: {error}") from None

    def handshake(self) -> Message:
        return self._await(self._actor.handshake.remote(self._confined), _PATIENCE_SECONDS)

    def run(self, job: bytes) -> Message:
        return self._await(self._actor.run.remote(job))

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        self._ray.kill(self._actor)


def _join(address: str) -> None:
    url = urlsplit(address if "://" in address else f"//{address}")
    if url.port:  # Ray would keep trying for minutes.
        socket.create_connection((url.hostname, url.port), _REACH_SECONDS).close()
    with _on_loopback() if url.hostname in _LOOPBACK else nullcontext(_ray()) as ray:
        ray.init(address, **_QUIET)


def _print_to_stderr(notice: dict[str, Any], *_: Any, **__: Any) -> None:
    """Ray prints the news of a dead worker to standard output, which is for results."""
    print("Ray:", *notice["lines"], file=sys.stderr)


def _connect(address: str | None) -> Callable[[], None]:
    """Returns what undoes it. A connection that the caller has made is used, and left open."""
    if "ray" in sys.modules and _ray().is_initialized():
        return lambda: None
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        start_local_ray() if address in (None, "local") else _join(str(address))
    except Unavailable:
        raise
    except Exception as error:
        what = f"reach Ray at {address}" if address else "start Ray"
        raise Unavailable(f"cannot {what}: {error}") from error
    if callable(on_termination) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)  # Ray has put in its own.
    undo = ExitStack()
    undo.enter_context(
        mock.patch("ray._private.worker.print_to_stdstream", _print_to_stderr, create=True)
    )
    undo.callback(_ray().shutdown)
    return undo.close


def ray_pool(address: str | None, device: str | None, confined: bool) -> Pool:
    disconnect = _connect(address)
    nodes = [node["Resources"] for node in _ray().nodes() if node["Alive"]]
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    device = device or ("cuda" if gpus else "cpu")
    if device == "cuda":
        places = [{"num_gpus": 1, "num_cpus": 0}] * gpus
    else:  # A CPU too times one thing at a time, so a judge takes all of its node.
        places = [{"num_cpus": node["CPU"]} for node in nodes if node.get("CPU")]
    if not places:
        disconnect()
        raise Unavailable(f"the Ray cluster has no {'GPU' if device == 'cuda' else 'CPU'}")
    openers = [partial(_RemoteJudge, it, confined) for it in places]
    return Pool(device, openers, disconnect, remote=True)
