"""A queue of jobs, and a thread for each card that feeds them to its station one at a time.

Stations store nothing. A job counts only once its reply is here, so it can be run again when a
station is lost and still yield exactly one result.
"""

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
from speedtrap.workflows.executors.job import Job, Lost, Reply

_TRIES = 2
"""Stations that one job may take down, and failed starts in a row that retire a card."""


class AnyStation(Protocol):
    def greet(self) -> Reply: ...
    def run(self, job: Job) -> Reply: ...
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


@dataclass
class _Ticket:
    job: Job
    future: "Future[Reply]" = field(default_factory=Future)
    losses: int = 0


class Pool:
    """Each opener makes a new station on one card, once there is work for it. Use in `with`."""

    def __init__(
        self,
        device: str,
        openers: Sequence[Callable[[], AnyStation]],
        after: Callable[[], None] = lambda: None,
    ) -> None:
        self.device = device
        self.width = len(openers)
        self.admit: Callable[[Reply], None] = lambda greeting: None
        """Sees each station's greeting before it gets a job, and may raise `Unavailable`."""
        self._after = after
        self._changed = threading.Condition()
        self._waiting: deque[_Ticket] = deque()
        self._stations: set[AnyStation] = set()
        self._free = 0
        """Stations that are starting or idle."""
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
            for station in self._stations:
                station.interrupt()
        for thread in self._threads:
            thread.join()
        self._after()

    def submit(self, job: Job) -> "Future[Reply]":
        """The future raises `Lost` if the job took down its station on every try."""
        ticket = _Ticket(job)
        with self._changed:
            self._waiting.append(ticket)
            self._wake()
        return ticket.future

    def _wake(self) -> None:
        while len(self._retired) == self.width and self._waiting:
            error = Unavailable(f"no card can take jobs: {self._retired[-1]}")
            self._waiting.popleft().future.set_exception(error)
        self._changed.notify_all()

    def _serve(self, opener: Callable[[], AnyStation]) -> None:
        failures: list[Exception] = []
        while len(failures) < _TRIES:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or len(self._waiting) > self._free)
                if self._closed:
                    return
                self._free += 1
            try:
                self._shift(opener())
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

    def _shift(self, station: AnyStation) -> None:
        """Until the station is lost or the pool closes. Raises if the station does not start."""
        try:
            with self._changed:
                if self._closed:
                    return
                self._stations.add(station)
            greeting = station.greet()
            if greeting["version"] != VERSION:
                raise Unavailable(f"it has speedtrap {greeting['version']}, and this is {VERSION}")
            self.admit(greeting)
            while (ticket := self._take()) and self._run(station, ticket):
                pass
        finally:
            with self._changed:
                self._stations.discard(station)
            station.close()

    def _take(self) -> _Ticket | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            self._free -= 1
            return None if self._closed else self._waiting.popleft()

    def _run(self, station: AnyStation, ticket: _Ticket) -> bool:
        """Whether the station is still there."""
        try:
            settle = partial(ticket.future.set_result, station.run(ticket.job))
        except Lost as loss:
            ticket.losses += 1
            if ticket.losses == _TRIES:
                ticket.future.set_exception(loss)
            else:
                with self._changed:
                    self._waiting.appendleft(ticket)
                    self._wake()
            return False
        except Exception as error:
            settle = partial(ticket.future.set_exception, error)
        self._count_free(+1)  # First, or the sender's next job would start another station.
        settle()
        return True
