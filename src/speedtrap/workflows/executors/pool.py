"""A queue of jobs, and for each card a thread that feeds them to its judge process."""

import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from speedtrap.core import VERSION
from speedtrap.core.errors import Unavailable
from speedtrap.workflows.executors.base import Executor
from speedtrap.workflows.executors.job import Job, Lost, Reply
from speedtrap.workflows.executors.judge_process import Message
from speedtrap.workflows.progress import Progress, silent

_TRIES = 2
"""Judge processes that one job may take down, and failed starts in a row that retire a card."""


class Judge(Protocol):
    def handshake(self) -> Message: ...
    def run(self, job: bytes) -> Message: ...
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


@dataclass
class _QueuedJob:
    job: Job
    future: "Future[Reply]" = field(default_factory=Future)
    losses: int = 0


class Pool(Executor):
    """Each opener makes a new judge process on one card, once there is work for it."""

    device: str

    def __init__(
        self,
        device: str,
        openers: Sequence[Callable[[], Judge]],
        after: Callable[[], None] = lambda: None,
        remote: bool = False,
    ) -> None:
        self.device, self.remote = device, remote
        self.width = len(openers)
        self.on_start: Callable[[Message], None] = lambda handshake: None
        """Sees each judge's handshake before it gets a job, and may raise `Unavailable`."""
        self._after = after
        self._changed = threading.Condition()
        self._waiting: deque[_QueuedJob] = deque()
        self._judges: set[Judge] = set()
        self._free = 0
        """Judges that are starting or idle."""
        self._closed = False
        self._retired: list[Exception] = []
        self._threads = [
            threading.Thread(target=self._serve, args=[it], daemon=True) for it in openers
        ]

    def __enter__(self) -> "Pool":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            for judge in self._judges:
                judge.interrupt()
        for thread in self._threads:
            thread.join()
        self._after()

    def submit(self, job: Job, progress: Progress = silent) -> "Future[Reply]":
        """The future raises `Lost` if the job took down its judge on every try."""
        queued = _QueuedJob(job)
        with self._changed:
            self._waiting.append(queued)
            self._wake()
        return queued.future

    def _wake(self) -> None:
        while len(self._retired) == self.width and self._waiting:
            error = Unavailable(f"no card can take jobs: {self._retired[-1]}")
            self._waiting.popleft().future.set_exception(error)
        self._changed.notify_all()

    def _serve(self, opener: Callable[[], Judge]) -> None:
        failures: list[Exception] = []
        while len(failures) < _TRIES:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or len(self._waiting) > self._free)
                if self._closed:
                    return
                self._free += 1
            try:
                self._feed(opener())
                failures.clear()
            except Exception as error:
                failures.append(error)
                self._count_free(-1)
        with self._changed:
            self._retired.append(failures[-1])
            self._wake()
            if len(self._retired) < self.width and not self._closed:
                warnings.warn(f"a card is left out: {failures[-1]}", stacklevel=1)

    def _count_free(self, change: int) -> None:
        with self._changed:
            self._free += change
            self._changed.notify_all()

    def _feed(self, judge: Judge) -> None:
        """Until the judge is lost or the pool closes. Raises if the judge does not start."""
        try:
            with self._changed:
                if self._closed:
                    return
                self._judges.add(judge)
            handshake = judge.handshake()
            if handshake["version"] != VERSION:
                raise Unavailable(f"it has speedtrap {handshake['version']}, and this is {VERSION}")
            self.on_start(handshake)
            while (queued := self._take()) and self._run(judge, queued):
                pass
        finally:
            with self._changed:
                self._judges.discard(judge)
            judge.close()

    def _take(self) -> _QueuedJob | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            self._free -= 1
            return None if self._closed else self._waiting.popleft()

    def _run(self, judge: Judge, queued: _QueuedJob) -> bool:
        """Whether the judge is still there."""
        try:
            settle = partial(
                queued.future.set_result, Reply.from_json(judge.run(pickle.dumps(queued.job)))
            )
        except Lost as loss:
            queued.losses += 1
            if queued.losses == _TRIES:
                queued.future.set_exception(loss)
            else:
                with self._changed:
                    self._waiting.appendleft(queued)
                    self._wake()
            return False
        except Exception as error:
            settle = partial(queued.future.set_exception, error)
        self._count_free(+1)  # First, or the sender's next job would start another judge.
        settle()
        return True
